"""Starting a job from the server, once for each set of versions of its inputs."""
