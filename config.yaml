# Settings for `portfolio serve`, `portfolio worker` and a command's private daemon.
#
# This file is read only when named, by --config or $PORTFOLIO_CONFIG. Every value shown is the
# default, and one left empty keeps its default. Command-line options override the file. Unknown
# and repeated keys are errors. Sizes are bytes, or take K, M, G or T, each a power of 1,024.

# Where clients and workers connect. An ipc:// socket is for its owner alone; tcp:// needs keys.
# Default: ipc://<state_dir>/daemon.sock, which stays open to the owner beside a tcp:// endpoint.
bind:

# The daemon's jobs, inputs, cache and history.
# Default: solver-portfolio in $XDG_STATE_HOME, or else in ~/.local/state
state_dir:

# The daemon's key and the allow-list, as `portfolio keys` writes them. Default: <state_dir>/keys
keys_dir:

# The port for Prometheus (/metrics) and the health check (/healthz). Default: none
metrics_port:

# The address of that port. It has no authentication.
metrics_host: 127.0.0.1

# debug, info, warning or error. Answers that take the engines under 0.1 s are logged only at debug.
log_level: info

# How many engines a worker runs at once; 0 gives a daemon no worker of its own. Default: all cores
cores:

# What all engines on a worker may hold together. Default: four fifths of the machine or container,
# or less if other processes would leave under a tenth of it available.
memory:

# The conflicts that the quick engine may spend on a small input before a race is set up for it.
quick_conflicts: 1000

# The engine behind an incremental solver whose client names none.
incremental_engine: cadical

# A plugin that takes longer than this to import or to warm up is listed as broken.
plugin_seconds: 120

# A worker that is silent for this long is lost, and its jobs go back to the queue.
lease_seconds: 15

# A worker that has not heard from its daemon for this long exits.
absent_seconds: 600

# How much of its temporary folder a worker fills with inputs that it keeps for later jobs.
kept_input_bytes: 4G

# A job that has lost this many workers ends with an error.
worker_losses: 5

# Whether earlier races guide the engines' shares, and tell how long a job has left.
learn: true

# With this many unfinished jobs, new ones are told that the queue is full.
queue_jobs: 100000

# After SIGTERM, how long running jobs may go on. Those left over run after a restart, or on
# another worker.
drain_seconds: 20

# What is kept of finished jobs. The oldest go first; unfinished ones are never removed.
retention:
  # How long a result is kept.
  days: 7
  # How many results.
  jobs: 100000
  # The size of all results. Those of over a quarter of this have a second budget of the same size,
  # and are kept at least until they are fetched.
  result_bytes: 1G
  # The size of the cache, from which the least recently used answers go.
  cache_bytes: 1G

# Larger inputs are refused.
limits:
  # The file as it is sent.
  input_bytes: 16G
  # The file once decompressed.
  decompressed_bytes: 32G
  # How many times its own size a compressed file may grow, once past 64M.
  expansion: 500
  # The highest variable number.
  variables: 268435456

# Workers that `portfolio serve` starts on a compute farm. Needs a tcp:// bind. See docs/farm.md.
farm:
  # slurm, lsf, sge, pbs, moab, oar, htcondor, local, or a Dask scheduler's address. Default: no farm
  scheduler:
  # The name or address by which the farm's machines reach this one. Default: the one in bind
  host:
  # How many workers there are when no job waits.
  min_workers: 0
  # And at most, with those that are queued or draining.
  max_workers: 4
  # The cores of each worker.
  cores: 1
  # The memory of each worker. Its engines may hold four fifths.
  memory: 4G
  # The wall time that each batch job asks for.
  allocation_seconds: 14400
  # This long before that is over, the worker stops taking jobs.
  notice_seconds: 900
  # Workers are given back once the queue has not needed them for this long.
  idle_seconds: 120
  # A worker that has not joined this long after it was asked for is cancelled, and asked for again.
  start_seconds: 3600
  # How often the queue is looked at.
  poll_seconds: 5
  # For dask-jobqueue, such as {queue: short, account: dv}. With an address, for Dask's Client.submit.
  options: {}
  # Dask's certificate files, as {ca_file: ..., cert: ..., key: ...}. A tls:// scheduler needs them.
  # Default: a certificate made for this run.
  tls:
  # Where batch jobs read that default certificate and its key, so the nodes must see it at the same path.
  shared_dir: "~"
  # Allows a tcp:// Dask scheduler. Whoever reaches one can then act as a worker, and read any input.
  trust_network: false

# Changes to engines, and external programs, by name. `portfolio engines` lists the names.
engines:
  # walksat:
  #   # false keeps it out of every race.
  #   enabled: true
  #   # Its weight when engines share a core. The largest keeps a core; 0 runs only under --engines.
  #   share: 1
  #   # The engine's own options.
  #   options: {noise: 0.5}
  #
  # my-solver:
  #   # A program that prints `s` and `v` lines. No shell is involved. {seed} is the job's seed,
  #   # and {file} the formula, which comes last if it is not placed.
  #   command: [/opt/bin/my-solver, "--seed={seed}", "{file}"]
  #   # What it reads: dimacs, or qdimacs for a QBF solver.
  #   format: dimacs
  #   # true lets a program or a third-party plugin end a default race with an answer that is not checked.
  #   trusted: false
