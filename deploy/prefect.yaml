# A scheduled deployment for each flow. Set the three variables, then:
#   prefect work-pool create geomtasks --type process
#   prefect deploy --all --prefect-file deploy/prefect.yaml
#   prefect worker start --pool geomtasks
# GEOMTASKS_IMAGES and GEOMTASKS_STORE are paths or s3:// URLs. GEOMTASKS_CLUSTER is a Dask scheduler's address;
# without it, each run starts a cluster of its own. S3 keys belong in the workers' environment, never here.
name: geomtasks

# The flows come from the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  shared: &shared
    work_pool:
      name: geomtasks
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
  on_store: &on_store
    store: "{{ $GEOMTASKS_STORE }}"
    cluster: "{{ $GEOMTASKS_CLUSTER }}"
  on_images: &on_images
    <<: *on_store
    images: "{{ $GEOMTASKS_IMAGES }}"

deployments:
  - <<: *shared
    name: every-ten-minutes
    entrypoint: geomtasks.flows.match.match_flow
    parameters: *on_images
    schedules:
      - interval: 600

  # The rest start inactive, because they take hours or fill storage. Turn on those that you want.
  - <<: *shared
    name: nightly
    entrypoint: geomtasks.flows.learning.triplets_flow
    parameters:
      <<: *on_images
      per_image: 100
    schedules:
      - {cron: "0 1 * * *", active: false}

  - <<: *shared
    name: nightly
    entrypoint: geomtasks.flows.learning.train_flow
    parameters: *on_store
    schedules:
      - {cron: "0 2 * * *", active: false}

  - <<: *shared
    name: nightly
    entrypoint: geomtasks.flows.learning.evaluate_flow
    parameters: *on_store
    schedules:
      - {cron: "0 6 * * *", active: false}

  - <<: *shared
    name: weekly
    entrypoint: geomtasks.flows.learning.learn_flow
    parameters:
      <<: *on_images
      triplets: {per_image: 100}
    schedules:
      - {cron: "0 1 * * 6", active: false}

  - <<: *shared
    name: weekly
    entrypoint: geomtasks.flows.study.study_flow
    parameters: *on_store
    schedules:
      - {cron: "0 1 * * 0", active: false}
