"""Fixed limits on what clients send. Those that depend on the machine are in `settings`."""

NAME_LENGTH = 200
"""Characters in a stream's name, a label or an idempotency key."""

BATCH_LENGTH = 1_000_000
"""Readings in one write."""

JSON_ITEMS = 5_000_000
"""Commas and opening brackets in one JSON text. Parsed, each takes some 50 bytes."""

DECLARATION_BYTES = 2**20
"""Room for the most states, of the longest names."""

EXPORT_BYTES = 2**29
"""Room for twice MAX_KEEP readings that do not compress, in base64."""

URL_BYTES = 2**16 - 1
"""The most that httptools can parse."""

KEEP = 1_000_000
"""Readings in a stream's history, unless it declares another number."""

MAX_KEEP = 10_000_000

OBSERVATIONS = 100_000
"""Readings in one answer."""

RECENT_READINGS = 1024
"""Readings in an answer that names no span and no limit."""

BACKFILL_READINGS = 1024
"""More untimed readings than this, in a file or a stream's first write, are taken to be old."""

DEFAULTS = 1000
"""Prefixes that have a declaration."""

UNIT_LENGTH = 40

PATH_NUMBERS = 100_000
"""Times by quantile levels, in one path."""

ASSETS = 2000

ASSET_MEMBERS = 64

ASSET_ROWS = 2**14
"""The newest readings of each member, from which an asset learns or relearns."""

SOURCE_ROWS = 2000
"""Rows of an asset's sources in one answer."""

MISSING_VALUES = 32
"""Values that a stream may declare to mean no reading."""

KEYS = 1024
"""Idempotency keys that a stream remembers."""

FALSE_EVENTS = 1000
"""The most false events per 100,000 readings that may be asked for."""

STREAM_EVENTS = 10_000
"""Events in a stream's history."""

RECENT_EVENTS = 100
"""Those that stay in memory, and are listed when no span is named."""

FLEET_EVENTS = 20_000
"""Live events that the fleet's list remembers."""

EVENT_PAGE = 1000
"""Events in one answer or push."""

CLOSED_INCIDENTS = 10_000
"""Closed incidents that are kept. All open ones are."""

INCIDENT_EVENTS = 20
"""Events that an incident keeps: its first, and its latest."""

INCIDENT_PAGE = 1000
"""Incidents in one answer."""

WINDOWS = 1000
"""Maintenance windows. Those that have ended give way to new ones."""

RECEIVERS = 16
"""URLs that are notified."""

NOTICES = 20_000
"""Notices that wait for a receiver. Beyond this, the oldest are only counted."""

ALERT_SERIES = 200
"""Series of one metric about streams in trouble."""

SHARDS = 64
"""Of a cluster. It is also the number of partitions in its stored data, so it cannot change."""

POINTS = 10_000
"""Points or quantile levels at which a distribution is evaluated at once."""

PAGE = 10_000
"""Streams on one page of the list."""

PUSH_RATE = 100
"""Pushes a second for one subscription."""

SECONDS_AHEAD = 86_400
"""How far a reading's time may lie in the future."""

SMALL_BYTES = 2**18
"""A request's head, and a body or socket message that needs no part of the shared memory."""

MIN_BYTES_PER_SECOND = 1000
"""The slowest that a client may send a body or message, or read a reply."""

JOB_READINGS = 2**25
"""Readings that one job takes from streams. They are aligned in the server's memory."""

FINISHED_JOBS = 10_000
"""Finished jobs that are kept. Beyond this, the oldest expire early."""

JOB_ATTEMPTS = 3
"""Times that a job is started, if the server keeps dying under it."""

WAIT_SECONDS = 600
"""How long a request may wait for a job."""
