package authoring_test

import "strings"

// These rows are for TestLintAgreesWithAnAPIServer.

func pod(fields string) string { return deployment("containers: [{name: c, image: i}], " + fields) }

func volume(fields string) string { return pod("volumes: [{name: v, " + fields + "}]") }

func mount(fields string) string {
	return deployment("volumes: [{name: v, emptyDir: {}}], containers: [{name: c, image: i, volumeMounts: [{name: v, " + fields + "}]}]")
}

func variable(from string) string { return container("env: [{name: A, valueFrom: {" + from + "}}]") }

func workload(kind, fields string) string {
	return strings.NewReplacer("Deployment", kind, "spec: {selector", "spec: {"+fields+", selector").Replace(container(""))
}

func strategy(fields string) string { return workload("Deployment", "strategy: {"+fields+"}") }

func object(apiVersion, kind, fields string) string {
	return "apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: a}, " + fields
}

func job(fields string) string {
	return object("batch/v1", "Job", "spec: {"+fields+", template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}")
}

func autoscaler(fields string) string {
	return object("autoscaling/v2", "HorizontalPodAutoscaler", "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, "+fields+"}")
}

func budget(spec string) string {
	return object("policy/v1", "PodDisruptionBudget", "spec: {"+spec+"}")
}

func claim(spec string) string {
	return object("v1", "PersistentVolumeClaim", "spec: {accessModes: [ReadWriteOnce], "+spec+"}")
}

const backend = "backend: {service: {name: a, port: {number: 80}}}"

func ingress(rule, path string) string {
	return object("networking.k8s.io/v1", "Ingress", "spec: {rules: [{"+rule+", http: {paths: [{pathType: Prefix, "+path+"}]}}]}")
}

func networkPolicy(spec string) string {
	return object("networking.k8s.io/v1", "NetworkPolicy", "spec: {podSelector: {}, "+spec+"}")
}

func access(kind, fields string) string { return object("rbac.authorization.k8s.io/v1", kind, fields) }

func nodeTerm(requirement string) string {
	return pod("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{" + requirement + "}]}]}}}")
}

func antiAffinity(term string) string {
	return pod("affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{" + term + "}]}}")
}

var containerMistakes = [][2]string{
	{container("livenessProbe: {httpGet: {port: web, scheme: HTTPS}, successThreshold: 1}, readinessProbe: {exec: {command: [a]}, successThreshold: 2}, lifecycle: {}"), ""},
	{container("readinessProbe: {periodSeconds: 5}"), "needs exec, grpc, httpGet or tcpSocket"},
	{container("readinessProbe: {exec: {command: [a]}, tcpSocket: {port: 80}}"), "give exec or tcpSocket, not both"},
	{container("readinessProbe: {exec: {}}"), "command: is required"},
	{container("readinessProbe: {httpGet: {path: /}}"), "port: is required"},
	{container("readinessProbe: {httpGet: {port: '8080'}}"), "without quotes"},
	{container("readinessProbe: {httpGet: {port: 80, scheme: https}}"), "did you mean HTTPS?"},
	{container("readinessProbe: {httpGet: {port: 80}, periodSeconds: -1}"), "at least 0"},
	{container("livenessProbe: {httpGet: {port: 80}, successThreshold: 2}"), "must be 1"},
	{container("lifecycle: {preStop: {}}"), "needs exec"},
	{container("ports: [{containerPort: 80, hostPort: 0}]"), ""},
	{container("ports: [{name: web}]"), "containerPort: is required"},
	{container("ports: [{containerPort: 80, hostPort: 80000}]"), "from 1 to 65535"},
	{container("env: [{value: a}]"), "name: is required"},
	{container("env: [{name: A, value: '', valueFrom: {fieldRef: {fieldPath: \"metadata.labels['a']\"}}}], envFrom: [{secretRef: {name: a}}]"), ""},
	{variable(""), "needs configMapKeyRef"},
	{variable("secretKeyRef: {name: a}"), "key: is required"},
	{variable("secretKeyRef: {key: a}"), "name: is required"},
	{variable("configMapKeyRef: {name: My_Map, key: a}"), `"My_Map" is not valid`},
	{variable("configMapKeyRef: {name: a, key: a/b}"), `"a/b" is not valid`},
	{variable("fieldRef: {fieldPath: spec.host}"), ""},
	{variable("fieldRef: {fieldPath: status.podIp}"), "did you mean status.podIP?"},
	{container("envFrom: [{secretRef: {name: a}, configMapRef: {name: a}}]"), "not both"},
	{container("envFrom: [{secretRef: {}}]"), "name: is required"},
	{container("resources: {limits: {example.com/gpu: 1, ephemeral-storage: 1Gi, memory: 1Gi, hugepages-2Mi: 2Mi}}"), ""},
	{container("resources: {limits: {CPU: 1}}"), "did you mean cpu?"},
	{container("resources: {requests: {storage: 1Gi}}"), `"storage" is not allowed`},
	{container("securityContext: {privileged: true, allowPrivilegeEscalation: false}"), "in a privileged container"},
	{container("securityContext: {seccompProfile: {type: runtime/default}}"), "RuntimeDefault"},
	{container("securityContext: {seccompProfile: {}}"), "type: is required"},
	{container("terminationMessagePolicy: Logs"), `"Logs" is not allowed`},
	{mount("mountPath: /a, subPath: b/c..d"), ""},
	{mount("readOnly: true"), "mountPath: is required"},
	{mount("mountPath: /a, subPath: /b"), "must be a relative path"},
	{mount("mountPath: /a, subPath: b, subPathExpr: c"), "not both"},
	{mount("mountPath: /a, mountPropagation: Shared"), `"Shared" is not allowed`},
}

var podMistakes = [][2]string{
	{volume("configMap: {name: a, defaultMode: 0755, items: [{key: a, path: b/c}]}"), ""},
	{volume("configMap: {name: a, defaultMode: 755}"), "write it in octal"},
	{volume("configMap: {name: a, items: [{key: a, path: /etc/a}]}"), "must be a relative path"},
	{volume("configMap: {name: a, items: [{key: a}]}"), "path: is required"},
	{volume("configMap: {}"), "name: is required"},
	{volume("secret: {}"), "secretName: is required"},
	{volume("persistentVolumeClaim: {}"), "claimName: is required"},
	{volume("hostPath: {path: /a, type: directory}"), "did you mean Directory?"},
	{volume("emptyDir: {}, secret: {secretName: a}"), "give emptyDir or secret, not both"},
	{pod("serviceAccountName: My_Account"), `"My_Account" is not valid`},
	{pod("hostname: a.b"), `"a.b" is not valid`},
	{pod("dnsPolicy: clusterFirst"), "did you mean ClusterFirst?"},
	{pod("securityContext: {fsGroupChangePolicy: Never}"), `"Never" is not allowed`},
	{pod("activeDeadlineSeconds: 60"), "is not allowed"},
	{pod("initContainers: [{name: c, image: i}]"), "a container has the same name"},
	{pod("initContainers: [{name: d, image: i, restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}}}]"), ""},
	{pod("initContainers: [{name: d, image: i, readinessProbe: {tcpSocket: {port: 80}}}]"), "on an init container"},
	{pod("tolerations: [{operator: Exists}, {key: a, value: b}, {key: b, effect: NoExecute, tolerationSeconds: 5}]"), ""},
	{pod("tolerations: [{key: a, operator: Equals}]"), "did you mean Equal?"},
	{pod("tolerations: [{key: a, operator: Exists, value: b}]"), "with the operator Exists"},
	{pod("tolerations: [{effect: NoSchedule}]"), "key: is required"},
	{pod("tolerations: [{key: a, effect: noschedule}]"), "did you mean NoSchedule?"},
	{pod("tolerations: [{key: a, tolerationSeconds: 5}]"), "unless the effect is NoExecute"},
	{nodeTerm("key: a, operator: Exists, values: []"), ""},
	{nodeTerm("key: a, operator: in, values: [b]"), "did you mean In?"},
	{nodeTerm("key: a, operator: In"), "values: is required"},
	{nodeTerm("key: a, operator: Exists, values: [b]"), "with the operator Exists"},
	{antiAffinity("weight: 100, podAffinityTerm: {topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: In, values: [b]}]}}"), ""},
	{antiAffinity("podAffinityTerm: {topologyKey: a}"), "weight: is required"},
	{antiAffinity("weight: 200, podAffinityTerm: {topologyKey: a}"), "from 1 to 100"},
	{antiAffinity("weight: 1, podAffinityTerm: {}"), "topologyKey: is required"},
	{antiAffinity("weight: 1, podAffinityTerm: {topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: Equals}]}}"), `"Equals" is not allowed`},
	{pod("topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}]"), ""},
	{pod("topologySpreadConstraints: [{maxSkew: 1, topologyKey: a}]"), "whenUnsatisfiable: is required"},
	{pod("topologySpreadConstraints: [{maxSkew: 0, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}]"), "at least 1"},
	{object("v1", "Pod", "spec: {restartPolicy: never, containers: [{name: c, image: i}]}"), "did you mean Never?"},
	{object("v1", "Pod", "spec: {containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /a}]}]}"), "no volume is named"},
}

var workloadMistakes = [][2]string{
	{object("apps/v1", "Deployment", ""), "spec: is required"},
	{strings.Replace(container(""), "{matchLabels: {app: a}}", "{}", 1), "needs matchLabels or matchExpressions"},
	{strategy("rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}"), ""},
	{strategy("type: Recreate, rollingUpdate: {maxSurge: 1}"), "with the type Recreate"},
	{strategy("rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}"), "cannot be 0"},
	{strategy("rollingUpdate: {maxSurge: '1'}"), "is not a share"},
	{workload("DaemonSet", "updateStrategy: {type: Recreate}"), `"Recreate" is not allowed`},
	{workload("StatefulSet", "podManagementPolicy: Ordered"), `"Ordered" is not allowed`},
	{workload("StatefulSet", "updateStrategy: {type: OnDelete, rollingUpdate: {partition: 1}}"), "with the type OnDelete"},
	{workload("StatefulSet", "persistentVolumeClaimRetentionPolicy: {whenDeleted: Keep}"), `"Keep" is not allowed`},
	{workload("StatefulSet", "volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {limits: {storage: 1Gi}}}}]"), "requests: is required"},
	{job("backoffLimit: 0, completionMode: Indexed, completions: 2"), ""},
	{job("backoffLimit: -1"), "at least 0"},
	{job("completionMode: indexed, completions: 2"), "did you mean Indexed?"},
	{object("batch/v1", "Job", "spec: {template: {}}"), "spec: is required"},
	{cronJob("a", "@daily', timeZone: 'Europe/Paris", "restartPolicy: Never"), ""},
	{cronJob("a", "@daily', timeZone: 'CEST", "restartPolicy: Never"), "is not a time zone"},
	{cronJob("a", "TZ=UTC 0 3 * * *", "restartPolicy: Never"), "in timeZone"},
	{autoscaler("minReplicas: 2, maxReplicas: 2, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]"), ""},
	{autoscaler("minReplicas: 1"), "maxReplicas: is required"},
	{autoscaler("minReplicas: 3, maxReplicas: 2"), "at least 3"},
	{autoscaler("maxReplicas: 2, metrics: [{type: Resource}]"), "needs resource"},
	{autoscaler("maxReplicas: 2, metrics: [{type: Resource, resource: {name: cpu, target: {averageUtilization: 80}}}]"), "type: is required"},
	{autoscaler("maxReplicas: 2, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization}}}]"), "needs averageUtilization"},
	{budget("minAvailable: 50%"), ""},
	{budget("minAvailable: 1, maxUnavailable: 1"), "not both"},
	{budget("minAvailable: '1'"), "is not a share"},
}

var otherMistakes = [][2]string{
	{claim("resources: {requests: {storage: 1Gi}}, storageClassName: ''"), ""},
	{claim("resources: {requests: {size: 1Gi}}"), "storage: is required"},
	{claim("resources: {requests: {storage: 1Gi}}, volumeMode: FileSystem"), "did you mean Filesystem?"},
	{claim("resources: {requests: {storage: 1Gi}}, storageClassName: Fast_SSD"), `"Fast_SSD" is not valid`},
	{object("v1", "Secret", "type: kubernetes.io/tls, data: {tls.crt: ''}, stringData: {tls.key: ''}"), ""},
	{object("v1", "Secret", "type: kubernetes.io/tls, stringData: {tls.crt: a, key: b}"), "needs the key tls.key"},
	{object("v1", "Secret", "type: kubernetes.io/dockerconfigjson, stringData: {config.json: '{}'}"), "needs the key .dockerconfigjson"},
	{service("type: NodePort, externalTrafficPolicy: Local, ports: [{port: 80, targetPort: web, nodePort: 0}]"), ""},
	{service("ports: [{targetPort: 80}]"), "port: is required"},
	{service("ports: [{port: 80, targetPort: '8080'}]"), "without quotes"},
	{service("ports: [{port: 80, nodePort: 30080}]"), "with the type ClusterIP"},
	{service("externalTrafficPolicy: Local, ports: [{port: 80}]"), "with the type ClusterIP"},
	{service("clusterIP: none, ports: [{port: 80}]"), "neither None nor an IP address"},
	{service("type: LoadBalancer, clusterIP: None, ports: [{port: 80}]"), "cannot be None"},
	{service("type: ExternalName, ports: [{port: 80}]"), "externalName: is required"},
	{service("sessionAffinity: ClientIp, ports: [{port: 80}]"), "did you mean ClientIP?"},
	{ingress("host: '*.example.com'", "path: /, "+backend), ""},
	{ingress("host: 'https://example.com'", "path: /, "+backend), "is not valid"},
	{ingress("host: 192.0.2.1", "path: /, "+backend), "not an IP address"},
	{ingress("host: a", "path: api, "+backend), "must start with /"},
	{ingress("host: a", "path: /"), "backend: is required"},
	{ingress("host: a", "path: /, backend: {service: {name: a}}"), "port: is required"},
	{ingress("host: a", "path: /, backend: {service: {name: a, port: {name: '80'}}}"), "without quotes"},
	{object("networking.k8s.io/v1", "Ingress", "spec: {ingressClassName: a}"), "needs rules or defaultBackend"},
	{networkPolicy("policyTypes: [Ingress], ingress: [{}, {from: [{podSelector: {}}, {ipBlock: {cidr: 192.0.2.0/24}}], ports: [{port: web}]}]"), ""},
	{networkPolicy("policyTypes: [ingress]"), "did you mean Ingress?"},
	{networkPolicy("ingress: [{from: [{}]}]"), "needs podSelector"},
	{networkPolicy("ingress: [{from: [{ipBlock: {cidr: 192.0.2.1}}]}]"), "is not a range"},
	{networkPolicy("ingress: [{ports: [{port: '80'}]}]"), "without quotes"},
	{access("ClusterRole", "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}, {nonResourceURLs: [/metrics], verbs: [get]}]"), ""},
	{access("Role", "rules: [{resources: [pods], verbs: [get]}]"), "apiGroups: is required"},
	{access("Role", "rules: [{apiGroups: [''], resources: [pods]}]"), "verbs: is required"},
	{access("RoleBinding", "roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: a, apiGroup: ''}]"), ""},
	{access("RoleBinding", "subjects: [{kind: User, name: a}]"), "roleRef: is required"},
	{access("RoleBinding", "roleRef: {apiGroup: rbac.authorization.k8s.io/v1, kind: Role, name: a}"), "did you mean rbac.authorization.k8s.io?"},
	{access("RoleBinding", "roleRef: {kind: Role, name: a}, subjects: [{kind: serviceAccount, name: a}]"), "did you mean ServiceAccount?"},
	{access("RoleBinding", "roleRef: {kind: Role, name: a}, subjects: [{kind: ServiceAccount, name: a, apiGroup: rbac.authorization.k8s.io}]"), "for a ServiceAccount"},
	{access("ClusterRoleBinding", "roleRef: {kind: Role, name: a}"), `"Role" is not allowed`},
	{access("ClusterRoleBinding", "roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: ServiceAccount, name: a}]"), "namespace: is required"},
}
