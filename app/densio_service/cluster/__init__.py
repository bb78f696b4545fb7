"""Replicas that share their streams and jobs through NATS JetStream."""
