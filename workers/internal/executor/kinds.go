package executor

import "github.com/reckon-dev/reckon/events"

type groupKind struct{ group, kind string }

func kindOf(ref events.Ref) groupKind { return groupKind{ref.Group, ref.Kind} }

var (
	claimKind                 = groupKind{"", "PersistentVolumeClaim"}
	configMapKind             = groupKind{"", "ConfigMap"}
	clusterRoleKind           = groupKind{"rbac.authorization.k8s.io", "ClusterRole"}
	podKind                   = groupKind{"", "Pod"}
	replicationControllerKind = groupKind{"", "ReplicationController"}
	secretKind                = groupKind{"", "Secret"}
	serviceKind               = groupKind{"", "Service"}
	crdKind                   = groupKind{"apiextensions.k8s.io", "CustomResourceDefinition"}
	daemonSetKind             = groupKind{"apps", "DaemonSet"}
	deploymentKind            = groupKind{"apps", "Deployment"}
	replicaSetKind            = groupKind{"apps", "ReplicaSet"}
	statefulSetKind           = groupKind{"apps", "StatefulSet"}
	cronJobKind               = groupKind{"batch", "CronJob"}
	jobKind                   = groupKind{"batch", "Job"}
)

// runsPods marks the kinds that count as gone only once their pods are.
func (k groupKind) runsPods() bool {
	switch k {
	case deploymentKind, statefulSetKind, daemonSetKind, replicaSetKind, jobKind, cronJobKind:
		return true
	}
	return false
}
