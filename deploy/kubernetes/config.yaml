# For the daemon and the workers.
bind: tcp://0.0.0.0:5555
state_dir: /state/daemon
keys_dir: /keys
metrics_port: 9464
metrics_host: 0.0.0.0
# The daemon has no worker of its own.
cores: 0
