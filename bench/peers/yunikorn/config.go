package main

import (
	"encoding/json"
	"strconv"
	"strings"
)

type object = map[string]any

var serviceSettings = map[string]string{
	"log.level":             "ERROR",
	"event.trackingEnabled": "false",
	"health.checkInterval":  "0s",
}

// schedulerConfig renders the queue tree as JSON, which the scheduler's YAML reader accepts.
func schedulerConfig(leaves []leaf) string {
	root := object{"name": "root", "submitacl": "*", "properties": object{"application.sort.policy": "fair"}}
	for _, l := range leaves {
		queue := root
		for _, name := range strings.Split(l.Path, ".")[1:] {
			queue = child(queue, name)
		}
		if l.MaxCPU > 0 {
			queue["resources"] = object{"max": cores(l.MaxCPU)}
		}
		// YuniKorn rejects a user limit above the queue's maximum, where it could never bind.
		if l.UserMaxCPU > 0 && (l.MaxCPU == 0 || l.UserMaxCPU <= l.MaxCPU) {
			queue["limits"] = []object{{"users": []string{"*"}, "maxresources": cores(l.UserMaxCPU)}}
		}
	}
	text, err := json.Marshal(object{"partitions": []object{{
		"name":           partition,
		"nodesortpolicy": object{"type": "fair"},
		"preemption":     object{"enabled": false},
		"queues":         []object{root},
	}}})
	check(err)
	return string(text)
}

// child finds or adds a queue under parent.
func child(parent object, name string) object {
	children, _ := parent["queues"].([]object)
	for _, queue := range children {
		if queue["name"] == name {
			return queue
		}
	}
	queue := object{"name": name}
	parent["queues"] = append(children, queue)
	return queue
}

func cores(count int64) object {
	return object{"vcore": strconv.FormatInt(count, 10)}
}
