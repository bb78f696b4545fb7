"""Long computations, which run in worker processes.

kinds, options    what each kind of job takes, computes and answers
scheduler         what the routes ask for: submit, wait, cancel, read a result
store, folders    where records, files and the queue are kept; `cluster.jobs` keeps them in NATS
runner            takes a job from the queue through its `lifecycle`
pool, worker      the two ends of the pipe to a worker process
"""
