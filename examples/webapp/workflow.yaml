apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata:
  name: webapp
spec:
  defines:
    group: examples.reckon.dev
    version: v1
    kind: WebApp
    spec:
      name: string | description="Of the objects. By default, the WebApp's own."
      namespace: string | description="Of the objects. By default, the WebApp's own."
      image: string | default="nginx:1.29-alpine"
      port: integer | default=8080 minimum=1 maximum=65535
      replicas: integer | default=1 minimum=0
      serviceAccount: string | default="default"
      page: string | default="Hello from Reckon"
      service:
        enabled: boolean | default=true
      ingress:
        enabled: boolean | default=false
        className: string
        host: string
        annotations: map[string]string
    status:
      availableReplicas: ${deployment.status.availableReplicas}
      deploymentConditions: ${deployment.status.conditions}
      url: ${ingress.status.loadBalancer.ingress[0].hostname}
    printerColumns:
      - {name: Available, type: integer, jsonPath: .status.availableReplicas}

  # For spec.namespace. Without that field, drop this line to confine each WebApp to its own namespace.
  otherNamespaces: true

  # There are no plans: each resource is applied once those that it mentions are ready.
  resources:
    - id: config
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${self.spec.?name.orValue(self.metadata.name)}
          namespace: ${self.spec.?namespace.orValue(self.metadata.namespace)}
        data:
          index.html: ${self.spec.page}
          default.conf: |
            # Only root may write where nginx keeps these by default.
            client_body_temp_path /run/client_body;
            proxy_temp_path /run/proxy;
            fastcgi_temp_path /run/fastcgi;
            uwsgi_temp_path /run/uwsgi;
            scgi_temp_path /run/scgi;
            server {
              listen ${string(self.spec.port)};
              root /usr/share/nginx/html;
              location = /health { return 204; }
            }

    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${config.metadata.name}
          namespace: ${config.metadata.namespace}
          labels:
            app.kubernetes.io/name: ${config.metadata.name}
        spec:
          replicas: ${self.spec.replicas}
          selector:
            matchLabels:
              app.kubernetes.io/name: ${config.metadata.name}
          template:
            metadata:
              labels:
                app.kubernetes.io/name: ${config.metadata.name}
              annotations:
                # A new page rolls the pods, so that Ready means that all of them serve it.
                examples.reckon.dev/page: ${hex.encode(hash.fnv64a(self.spec.page))}
            spec:
              serviceAccountName: ${self.spec.serviceAccount}
              securityContext:
                runAsNonRoot: true
                runAsUser: 101
                runAsGroup: 101
                seccompProfile: {type: RuntimeDefault}
                # For a spec.port below 1024.
                sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]
              containers:
                - name: web
                  image: ${self.spec.image}
                  ports:
                    - name: http
                      containerPort: ${self.spec.port}
                  readinessProbe:
                    tcpSocket: {port: http}
                  resources:
                    requests: {cpu: 50m, memory: 32Mi}
                    limits: {memory: 256Mi}
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                  volumeMounts:
                    - {name: run, mountPath: /run}
                    - {name: config, subPath: index.html, mountPath: /usr/share/nginx/html/index.html}
                    - {name: config, subPath: default.conf, mountPath: /etc/nginx/conf.d/default.conf}
              volumes:
                - {name: run, emptyDir: {}}
                - name: config
                  configMap:
                    name: ${config.metadata.name}

    - id: service
      when: ${self.spec.service.enabled}
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${deployment.metadata.name}
          namespace: ${deployment.metadata.namespace}
        spec:
          selector: ${deployment.spec.selector.matchLabels}
          ports:
            - name: http
              port: 80
              targetPort: ${self.spec.port}

    # It mentions the Service, so it is left out whenever that is.
    - id: ingress
      when: ${self.spec.ingress.enabled}
      template:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata:
          name: ${service.metadata.name}
          namespace: ${service.metadata.namespace}
          annotations: ${self.spec.ingress.?annotations.orValue({})}
        spec:
          ingressClassName: "${has(self.spec.ingress.className) ? self.spec.ingress.className : omit()}"
          rules:
            - host: "${has(self.spec.ingress.host) ? self.spec.ingress.host : omit()}"
              http:
                paths:
                  - path: /
                    pathType: Prefix
                    backend:
                      service:
                        name: ${service.metadata.name}
                        port: {number: 80}
