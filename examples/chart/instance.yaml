apiVersion: examples.reckon.dev/v1
kind: Notebook
metadata:
  name: team
spec:
  title: Team notes
