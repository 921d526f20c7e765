// Package admission finds, with no cluster, what an API server would refuse: in a generated CRD, an object's metadata,
// a custom resource, or an object of a built-in kind.
//
// CRDs, custom resources and metadata go through the server's own validation. That of the built-in kinds is in
// k8s.io/kubernetes, which every module that imports Reckon would then have to mend with replace directives. So their
// most often broken rules are written out here, and a test compares each with a real server.
//
// These checks are no part of compiling, so that a Workflow which a cluster has accepted stays accepted.
package admission
