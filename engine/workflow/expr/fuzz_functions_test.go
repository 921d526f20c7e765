package expr

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// These are far above what the limit on cost allows. They tell a refusal from a hang, and say nothing of speed.
const (
	mostProcessorTime = 20 * time.Second
	mostAllocated     = 1 << 30
)

// argumentsOf gives, by type, expressions whose values the fuzzer chooses. X stands for the argument's own values.
var argumentsOf = map[string][]string{
	"string": {"X.text"}, "int": {"X.number"}, "uint": {"uint(X.number)"}, "double": {"double(X.number)"}, "bool": {"X.number > 0"},
	"bytes": {"bytes(X.text)"}, "list": {"X.texts", "X.numbers"}, "map": {"X.map"}, "dyn": {"X.text", "X.texts", "X.map"},
	"optional_type": {"X.?texts"}, "type": {"type(X.text)"}, "null_type": {"null"},
	"google.protobuf.Duration": {"duration(string(X.number % 1000000) + 's')"}, "google.protobuf.Timestamp": {"timestamp(X.number % 1000000)"},
	"kubernetes.Quantity": {"quantity(X.text)"}, "kubernetes.URL": {"url('https://a.example/?' + X.text)"}, "kubernetes.Semver": {"semver('1.0.0-' + X.text)"},
	"net.IP": {"ip('::1')"}, "net.CIDR": {"cidr('::/0')"}, "kubernetes.NamedFormat": {"format.dns1123Subdomain()", "format.uri()"},
}

var userFunction = regexp.MustCompile(`^[a-z][a-zA-Z0-9.]*$`)

// everyCall writes a call of each overload of each function and binary operator in the language.
func everyCall(t testing.TB) []string {
	var calls []string
	for name, function := range baseEnvironment().Functions() {
		symbol, isOperator := operators.FindReverseBinaryOperator(name)
		if !isOperator && !userFunction.MatchString(name) || name == "in" { // an old name of the operator
			continue
		}
		for _, overload := range function.OverloadDecls() {
			lists := [][]string{nil}
			for i, parameter := range overload.ArgTypes() {
				kind := parameter.TypeName()
				if parameter.Kind() == types.TypeParamKind || parameter.Kind() == types.AnyKind {
					kind = "dyn"
				}
				if argumentsOf[kind] == nil {
					t.Fatalf("%s takes a %s, for which there is no argument", name, kind)
				}
				var longer [][]string
				for _, list := range lists {
					for _, argument := range argumentsOf[kind] {
						longer = append(longer, append(slices.Clone(list), "("+strings.ReplaceAll(argument, "X", fmt.Sprint("self.spec.free.a", min(i, 2)))+")"))
					}
				}
				lists = longer
			}
			for _, args := range lists {
				switch {
				case isOperator:
					calls = append(calls, args[0]+" "+symbol+" "+args[1])
				case overload.IsMemberFunction():
					calls = append(calls, fmt.Sprintf("%s.%s(%s)", args[0], name, strings.Join(args[1:], ", ")))
				default:
					calls = append(calls, fmt.Sprintf("%s(%s)", name, strings.Join(args, ", ")))
				}
			}
		}
	}
	slices.Sort(calls)
	return slices.Compact(calls)
}

// valuesFrom repeats a text, up to the size of a large object.
func valuesFrom(text string, repeats uint32, number int64) map[string]any {
	count := min(int(repeats), 1<<20/max(len(text), 1))
	texts, numbers, fields := []any{}, []any{}, map[string]any{}
	for i := range min(count, 3000) {
		texts, numbers, fields[fmt.Sprint(i, text)] = append(texts, fmt.Sprint(text, i)), append(numbers, number-int64(i)), text
	}
	return map[string]any{"text": strings.Repeat(text, count), "number": number, "texts": texts, "numbers": numbers, "map": fields}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// wantBounded evaluates a template, which may give anything, but must end without a fault and within bounds.
func wantBounded(t *testing.T, template *Template, scope Scope) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, done := processorTime(), make(chan error, 1)
	go func() {
		_, err := template.Eval(scope)
		done <- err
	}()
	for ended := false; !ended; {
		select {
		case err := <-done:
			if ended = true; err != nil && strings.Contains(err.Error(), "internal error") {
				t.Errorf("%s: %.200v", template.Source(), err)
			}
		case <-time.After(time.Second):
			if processorTime()-start > mostProcessorTime {
				t.Fatalf("%s does not end", template.Source())
			}
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > mostAllocated {
		t.Errorf("%s allocates %d MiB", template.Source(), allocated>>20)
	}
}

// FuzzFunctions calls every function with arguments that an instance chooses. Each input goes to the calls whose text has a
// part, all of them if that is empty, once or in a loop that runs up the whole of the allowed cost.
func FuzzFunctions(f *testing.F) {
	f.Add("", false, "1e999999999", uint32(1), "1e-999999999", uint32(1), int64(1<<63-1))
	f.Add("", false, "9", uint32(1<<20), "", uint32(1), int64(-1<<63))
	f.Add("", false, "a", uint32(30_000), "a{1000}", uint32(100), int64(1<<31))
	f.Add("find", false, "a", uint32(150_000), "a*b|a", uint32(1), int64(-1))
	f.Add("matches", true, "a", uint32(1), `\pL{1000}`, uint32(3), int64(1))
	f.Add("getHours", true, "a", uint32(1), "America/New_York", uint32(1), int64(1))
	f.Add("json", false, "[", uint32(1<<20), "", uint32(0), int64(0))
	f.Add("yaml", true, "a\n", uint32(300), "", uint32(0), int64(0))
	f.Add("format(", false, "%.100f", uint32(3000), "x", uint32(3000), int64(1<<62))
	f.Add("", true, "a", uint32(60), "ab", uint32(20), int64(1000))
	calls, templates := everyCall(f), map[string]*Template{}
	f.Fuzz(func(t *testing.T, part string, loop bool, first string, firstRepeats uint32, second string, secondRepeats uint32, number int64) {
		free := map[string]any{"a0": valuesFrom(first, firstRepeats, number), "a1": valuesFrom(second, secondRepeats, number), "a2": valuesFrom(first, secondRepeats, number)}
		variables := map[string]any{}
		if loop { // under a forEach's share of the cost, which is the same work for each unit, and ends sooner
			variables = ItemVariables(nil, 0, maxItems)
		}
		variables["self"] = map[string]any{"spec": map[string]any{"free": free}}
		scope := scopeOf(variables)
		for _, call := range calls {
			if !strings.Contains(call, part) || strings.HasPrefix(call, "secretValue") || strings.HasPrefix(call, "randomSecret") {
				continue
			}
			if loop {
				call = "lists.range(400).all(i, dyn(" + call + ") != 0.5)"
			}
			if templates[call] == nil {
				template, problems := compile("${"+call+"}", Options{})
				if problems != nil {
					t.Errorf("%s: %v", call, problems)
					continue
				}
				templates[call] = template
			}
			wantBounded(t, templates[call], scope)
		}
	})
}

func TestAQuantityOutOfRangeFailsAtOnce(t *testing.T) {
	for text, fits := range map[string]bool{"1e999999999": false, "1E-100": false, strings.Repeat("9", 65): false, "1e099": true, "8Ei": true, "100E": true} {
		scope := scopeOf(map[string]any{"self": map[string]any{"spec": map[string]any{"name": text}}})
		template := inputOf(t, "${isQuantity(self.spec.name)}")
		if is, err := template.Bool(scope); is != fits || err != nil {
			t.Errorf("isQuantity(%q) gives %v, %v", text, is, err)
		}
		template = inputOf(t, "${quantity(self.spec.name).isGreaterThan(quantity('1Gi'))}")
		if greater, err := template.Bool(scope); !fits {
			wantError(t, err, "is out of range")
		} else if !greater || err != nil {
			t.Errorf("comparing %q gives %v, %v", text, greater, err)
		}
	}
}

func TestTheItemsOfAForEachShareOneLimitOnCost(t *testing.T) {
	template := inputOf(t, "${lists.range(50000).size()}")
	if _, err := template.Eval(scopeOf(ItemVariables(nil, 0, 10))); err != nil {
		t.Error(err)
	}
	_, err := template.Eval(scopeOf(ItemVariables(nil, 0, 1000)))
	wantError(t, err, "costs more than the limit of 20000")
}
