"""The fold in three pure stages, and the Faust app that runs it on Kafka."""
