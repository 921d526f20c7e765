package address

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/events"
)

// Service is a Service as a host names it.
type Service struct {
	Namespace, Name string
	// Pod is the hostname of one pod of a headless Service, or is empty.
	Pod string
	// Chosen is that of its address.
	Chosen bool
	// Secret is the one that the host came from, if any. A message must then not show the names.
	Secret string
}

// String names it for a message.
func (s Service) String() string {
	if s.Secret != "" {
		return "the Service that Secret " + s.Secret + " names"
	}
	return "Service " + s.Name + " in namespace " + s.Namespace
}

const serviceForms = "write NAME.NAMESPACE.svc, or POD.NAME.NAMESPACE.svc"

// locate says whether a host is a Service, and refuses any other that an instance has chosen.
func locate(built *url.URL, isVariable bool, secret, namespace string) (Address, error) {
	host := strings.ToLower(strings.TrimSuffix(built.Hostname(), "."))
	service := serviceOf(host, isVariable, namespace)
	isShort := service != nil && service.Name == host
	found := Address{URL: built, Chosen: isVariable || isShort, Service: service}
	if service != nil {
		service.Chosen, service.Secret = found.Chosen, secret
	}
	isForeign := service == nil || namespace != "" && service.Namespace != namespace
	switch {
	case isShort && namespace == "":
		return Address{}, errors.New("names a Service with no namespace; " + serviceForms)
	case !isVariable || !isForeign:
		return found, nil
	case secret != "":
		return Address{}, fmt.Errorf("takes its host from the instance's Secret %s, which may name only a Service of its own namespace; "+
			"for any other host, write that in the Workflow, or put the Secret in Reckon's namespace", secret)
	}
	return Address{}, fmt.Errorf("has the host %.100q, and an instance's values may choose only a Service of its own namespace; %s. For any other host, write it in the Workflow with no expression", host, serviceForms)
}

// serviceOf gives nil for a host that is no Service. A variable host is never looked up in DNS, so it may be written in more ways.
func serviceOf(host string, isVariable bool, namespace string) *Service {
	labels := strings.Split(strings.TrimSuffix(host, ".cluster.local"), ".")
	_, notAnIP := netip.ParseAddr(host)
	switch last := len(labels) - 1; {
	case notAnIP == nil || host == "localhost":
		return nil
	case !strings.Contains(host, "."):
		labels = append(labels, namespace)
	case labels[last] == "svc":
		labels = labels[:last]
	case isVariable && slices.Contains(labels, "svc"): // the cluster has another domain
		labels = labels[:slices.Index(labels, "svc")]
	case !isVariable || labels[last] != namespace:
		return nil
	}
	isInvalid := func(label string) bool { return label != namespace && len(validation.IsDNS1123Label(label)) > 0 }
	switch {
	case slices.ContainsFunc(labels, isInvalid) || strings.Contains(host, "..") || strings.HasPrefix(host, "."):
	case len(labels) == 2:
		return &Service{Name: labels[0], Namespace: labels[1]}
	case len(labels) == 3:
		return &Service{Pod: labels[0], Name: labels[1], Namespace: labels[2]}
	}
	return nil
}

// Outlook is what can be told of a URL before it has any values.
type Outlook struct {
	// Chosen means that an instance may have a say in the host, other than by a Secret.
	Chosen bool
	// MayBeService is false if the host is sure to be outside the cluster, and IsService true if the text itself says that it is a Service.
	MayBeService, IsService bool
}

// domainAndValue matches a host such as example.com${path}, where a slash is missing.
var domainAndValue = regexp.MustCompile(`\.[A-Za-z]+\x00$`)

// Foresee reports what [Parse] would refuse for every instance. The text of variable parts and of Secrets is not known.
func Foresee(parts events.Parts) (Outlook, error) {
	if hasBase(parts) {
		return Outlook{Chosen: parts[0].Variable, MayBeService: true}, nil
	}
	l, err := layOut(withSamples(parts, isValue))
	if err != nil {
		return Outlook{}, err
	}
	for i := range l.scheme.values {
		l.scheme.values[i].Text = "http"
	}
	built, err := l.build()
	if err != nil {
		return Outlook{}, err
	}
	name, _, _ := strings.Cut(l.host.text, ":")
	isWritten := !strings.Contains(name, mark)
	service := serviceOf(strings.ToLower(strings.TrimSuffix(built.Hostname(), ".")), l.hostIsVariable(), "any")
	tail := name[strings.LastIndex(name, mark)+1:]
	isDomain := strings.Contains(tail, ".") || domainAndValue.MatchString(name)
	isOutside := isWritten && service == nil || isDomain && !strings.Contains(name, ".svc") && !strings.HasSuffix(name, ".cluster.local")
	if l.hostIsVariable() && isOutside {
		return Outlook{}, fmt.Errorf("an expression may choose the scheme, host or port only of a Service in the instance's own namespace; %s, or write all three with no expression, and a / after them", serviceForms)
	}
	isShort := isWritten && service != nil && !strings.Contains(name, ".")
	return Outlook{Chosen: l.hostIsVariable() || isShort, MayBeService: !isOutside, IsService: isWritten && service != nil}, nil
}
