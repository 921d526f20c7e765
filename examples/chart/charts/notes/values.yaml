title: Notes
image: busybox:1
