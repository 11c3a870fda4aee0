{{ include "nodemeta.crd" (list . "NodeMetaRule" "nmrule") }}
      additionalPrinterColumns:
        - {name: Nodes, type: string, jsonPath: .spec.nodes}
        - {name: Priority, type: integer, jsonPath: .spec.priority}
        - {name: Labels, type: string, jsonPath: .spec.labels, priority: 1}
        - {name: Origin, type: string, jsonPath: '.metadata.annotations.nodemeta\.io/imported-from'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Labels, annotations and taints for a group of Nodes. A value may be a template over each machine's facts.
          type: object
          required: [spec]
          properties:
            spec:
              description: Which Nodes, and what they are to have.
              type: object
              required: [nodes]
              x-kubernetes-validations:
                - rule: self.?allowEviction.orValue(false) || !has(self.taints) || self.taints.all(t, t.effect != 'NoExecute')
                  message: "a NoExecute taint evicts running Pods; say allowEviction: true if that is meant"
              properties:
                nodes:
                  description: The Nodes that this rule is for. All of names, labels and facts must match.
                  type: object
                  x-kubernetes-validations:
                    - rule: >-
                        self.?all.orValue(false) != (size(self.?names.orValue([])) + size(self.?facts.orValue({}))
                        + size(self.?labels.matchLabels.orValue({})) + size(self.?labels.matchExpressions.orValue([])) > 0)
                      message: "give names, labels or facts; or all: true and nothing else"
                  properties:
                    all:
                      description: Every Node.
                      type: boolean
                    names:
                      description: Names or globs, of which one must match.
                      type: array
                      minItems: 1
                      maxItems: 5000
                      items: {type: string, minLength: 1, maxLength: 1024}
                    labels:
                      description: A label selector. It does not see what this rule or a later one sets.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must have these values.
                          type: object
                          maxProperties: 100
                          additionalProperties: {type: string, default: "", maxLength: 63}
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          maxItems: 100
                          items:
                            type: object
                            required: [key, operator]
                            x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (size(self.?values.orValue([])) > 0)
                                message: In and NotIn need values, and Exists and DoesNotExist take none
                            properties:
                              key: {description: A label's key., type: string, maxLength: 317}
                              operator:
                                description: How the label must relate to the values.
                                type: string
                                enum: [In, NotIn, Exists, DoesNotExist]
                              values:
                                description: For In and NotIn.
                                type: array
                                maxItems: 1000
                                items: {type: string, maxLength: 63}
                    facts:
                      description: Facts, each with a glob that its value must match. `kubectl nodemeta facts NODE` lists them.
                      type: object
                      maxProperties: 100
                      additionalProperties: {type: string, default: "", maxLength: 1024}
                priority:
                  description: Of two rules the higher priority wins, and then the later name.
                  type: integer
                  default: 0
                  minimum: -1000000
                  maximum: 1000000
                allowEviction:
                  description: Must be true for a rule that sets a NoExecute taint.
                  type: boolean
                {{- include "nodemeta.body" true | nindent 16 }}
