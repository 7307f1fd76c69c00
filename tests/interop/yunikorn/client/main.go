// A gRPC client of si.v1.Scheduler, built on the published scheduler interface.
//
// Each line on stdin is a call and its request, in protobuf's JSON form; a stream opens at its first request.
// Each line on stdout is a call and either a response or the status with which the call ended.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"sync"

	"github.com/apache/yunikorn-scheduler-interface/lib/go/si"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

type line struct {
	Call    string          `json:"call"`
	Message json.RawMessage `json:"message,omitempty"`
	Status  string          `json:"status,omitempty"`
}

var (
	printing sync.Mutex
	streams  sync.Map
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func report(call string, response proto.Message, err error) {
	printed := line{Call: call, Status: status.Code(err).String()}
	if err == nil {
		printed = line{Call: call, Message: must(protojson.Marshal(response))}
	}
	printing.Lock()
	defer printing.Unlock()
	must(os.Stdout.Write(append(must(json.Marshal(printed)), '\n')))
}

func parse[M proto.Message](given line, request M) M {
	return must(request, protojson.Unmarshal(given.Message, request))
}

type stream[Request, Response proto.Message] interface {
	Send(Request) error
	Recv() (Response, error)
}

func send[Request, Response proto.Message, S stream[Request, Response]](
	given line, request Request, open func(context.Context, ...grpc.CallOption) (S, error),
) {
	known, isOpen := streams.Load(given.Call)
	if !isOpen {
		opened := must(open(context.Background()))
		known = opened
		streams.Store(given.Call, opened)
		go func() {
			response, err := opened.Recv()
			for ; err == nil; response, err = opened.Recv() {
				report(given.Call, response, nil)
			}
			streams.Delete(given.Call)
			report(given.Call, nil, err)
		}()
	}
	// The reason why a send fails arrives through Recv.
	_ = known.(S).Send(parse(given, request))
}

func main() {
	connection := must(grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials())))
	client := si.NewSchedulerClient(connection)
	input := json.NewDecoder(os.Stdin)
	for {
		var given line
		err := input.Decode(&given)
		if err == io.EOF {
			return
		}
		switch must(given, err).Call {
		case "RegisterResourceManager":
			request := parse(given, &si.RegisterResourceManagerRequest{})
			response, err := client.RegisterResourceManager(context.Background(), request)
			report(given.Call, response, err)
		case "UpdateNode":
			send(given, &si.NodeRequest{}, client.UpdateNode)
		case "UpdateApplication":
			send(given, &si.ApplicationRequest{}, client.UpdateApplication)
		case "UpdateAllocation":
			send(given, &si.AllocationRequest{}, client.UpdateAllocation)
		default:
			log.Fatalf("unknown call %q", given.Call)
		}
	}
}
