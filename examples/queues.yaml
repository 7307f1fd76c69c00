# A YuniKorn config. Try: yunicore check examples/queues.yaml
partitions:
  - name: default
    nodesortpolicy: {type: binpacking}
    placementrules:
      - name: provided
      - name: user
        create: true
        filter: {type: deny, users: ["^svc-"]}
        parent: {name: fixed, value: root.people}
    queues:
      - name: root
        queues:
          - name: batch
            submitacl: "etl analysts"
            resources:
              guaranteed: {vcore: 16, memory: 64Gi}
              max: {vcore: 64, memory: 256Gi}
            properties:
              application.sort.policy: fair
            limits:
              - {users: ["*"], maxresources: {vcore: 32}}
          - name: people
            parent: true
            submitacl: "*"
            childtemplate:
              maxapplications: 3
              resources:
                max: {vcore: 2500m}
