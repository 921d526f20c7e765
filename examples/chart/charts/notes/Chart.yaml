apiVersion: v2
name: notes
description: Serves the files of a volume behind a password
version: 1.0.0
