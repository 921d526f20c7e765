package web

import (
	"crypto/subtle"
	"net/http"
	"strings"
)

// behindToken serves only under /TOKEN/. The token is in the path, which the page's relative
// addresses carry along, because a cookie would be sent to every other port of the machine.
func behindToken(next http.Handler, token string) http.HandlerFunc {
	inner := http.StripPrefix("/"+token, next)
	return func(w http.ResponseWriter, r *http.Request) {
		given, _, hasRest := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		switch {
		case token == "" || subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1:
			http.Error(w, "This address lacks the page's token, which is new at each start. Use the address that reckon printed.", http.StatusForbidden)
		case !hasRest:
			http.Redirect(w, r, "/"+token+"/", http.StatusFound)
		default:
			inner.ServeHTTP(w, r)
		}
	}
}
