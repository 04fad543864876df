# For a team with Prefect workers, in place of `liftwatch serve`. Set the folder, the pool and the
# schedule below, and then:
#
#   prefect deploy --all --prefect-file deploy/prefect.yaml
#
# Each worker needs liftwatch installed, the project's folder, and the channels' variables.
name: liftwatch

definitions:
  project: &project /srv/experiments
  pool: &pool
    name: liftwatch
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: *project

deployments:
  - name: experiments
    entrypoint: liftwatch.flows.orchestration.deployable.monitor
    work_pool: *pool
    parameters:
      project: *project
    schedules:
      - interval: 900
    # The next run takes in whatever a skipped one would have.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

  - name: experiments
    entrypoint: liftwatch.flows.orchestration.deployable.rerun
    work_pool: *pool
    parameters:
      project: *project
