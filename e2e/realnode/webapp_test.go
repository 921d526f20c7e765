//go:build realnode

package realnode

func testWebApp(u user) {
	const shop = "webapp/shop"
	u = u.inNewNamespace()
	u.define(u.read("examples/webapp/workflow.yaml"))
	u.apply(u.read("examples/webapp/instance.yaml"))
	shell := u.startShell()
	serves := func(page string) {
		u.Helper()
		u.await(shop, "ready")
		u.eventually("the page", func() error {
			got, err := shell(`printf "GET / HTTP/1.0\r\n\r\n" | nc -w 10 ` + u.get("service/shop", "{.spec.clusterIP}") + " 80")
			if err != nil {
				return err
			}
			return contains(got, page)
		})
	}
	serves("Welcome to the shop")
	u.set(shop, `"page": "Closed", "port": 80, "replicas": 1`)
	serves("Closed")

	u.kubectl("delete", shop, timeout)
	u.want("what is left", u.kubectl("get", "deployments,services,pods", "-o", "name"), "pod/shell")
}
