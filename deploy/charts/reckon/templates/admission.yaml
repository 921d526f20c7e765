{{- if .Values.admission.enabled }}
{{- range $labelledOnly := ternary (list false true) (list false) (not (empty .Values.admission.exempt)) }}
{{- $suffix := ternary "-labelled-request-author" "-request-author" $labelledOnly }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "reckon.metadata" (list $ $suffix false) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- if $labelledOnly }}
    # On these kinds annotations are copied about and labels are not, so only a request with a label of its name is checked.
    resourceRules: {{ toJson $.Values.admission.exempt }}
    {{- else }}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: ["*", "*/status"]}
    excludeResourceRules: {{ toJson $.Values.admission.exempt }}
    {{- end }}
  matchConditions:
    # A request names its object's UID, which nobody knows at a create.
    - name: has-requests
      expression: >-
        request.operation == 'UPDATE' && has(object.metadata.annotations) &&
        object.metadata.annotations.exists(name, name.startsWith('request.reckon.dev/'))
  variables:
    - name: written
      expression: >-
        object.metadata.annotations.filter(name, name.startsWith('request.reckon.dev/') &&
          {{- if $labelledOnly }}
          has(object.metadata.labels) && name in object.metadata.labels &&
          {{- end }}
          !(has(oldObject.metadata.annotations) && name in oldObject.metadata.annotations &&
            oldObject.metadata.annotations[name] == object.metadata.annotations[name] &&
            (!has(object.metadata.labels) || !(name in object.metadata.labels) ||
              has(oldObject.metadata.labels) && name in oldObject.metadata.labels))
        ).map(name, string(object.metadata.annotations[name]))
  validations:
    # A policy cannot parse JSON, so it goes by how the text starts and ends. A worker refuses a repeated field.
    - expression: >-
        variables.written.all(text,
          text.substring(0, size(text) - size(text.find(r'(,"at":"[^"\\]*")?\}$')))
            .endsWith(',"by":' + strings.quote(request.userInfo.username)))
      messageExpression: >-
        'a Reckon request must name its writer: end its JSON with "by":' + strings.quote(request.userInfo.username) + '}, or use the reckon command'
      reason: Forbidden
    # Whatever cannot be seen to leave approvals alone needs the verb. An escaped letter could spell mayApprove.
    - expression: >-
        variables.written.all(text,
          text.matches(r'^\s*\{\s*"action"\s*:\s*"(run|retry|skip|cancel|suspend|resume|adopt)"') ||
          text.matches(r'^\s*\{\s*"action"\s*:\s*"abandon"') && !text.matches(r'"mayApprove"|\\u00[4-7]')) ||
        authorizer.requestResource.check('approve').allowed()
      messageExpression: >-
        'to answer or pass over an approval, ' + strings.quote(request.userInfo.username) + ' needs the verb "approve" on ' +
        request.resource.resource + ': bind the approver role that `reckon rbac` prints. Any other request must start with its "action"'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "reckon.metadata" (list $ $suffix false) }}
spec:
  policyName: {{ include "reckon.name" $ }}{{ $suffix }}
  validationActions: [Deny]
{{- end }}
{{- end }}
