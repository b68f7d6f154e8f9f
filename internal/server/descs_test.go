package server

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func TestEveryServiceCanBeReachedInACluster(t *testing.T) {
	var declared, reached []string
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		for i := 0; i < file.Services().Len() && strings.HasPrefix(file.Path(), "itx/"); i++ {
			declared = append(declared, string(file.Services().Get(i).FullName()))
		}
		return true
	})
	for _, services := range descs {
		for _, desc := range services {
			reached = append(reached, desc.ServiceName)
		}
	}
	assert.ElementsMatch(t, declared, reached)
}
