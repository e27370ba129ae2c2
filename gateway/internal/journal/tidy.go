package journal

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/openshell/openshell/internal/safetext"
	auditv1 "github.com/openshell/openshell/proto/openshell/audit/v1"
)

const (
	// maxTextBytes holds the longest path of a file or a request.
	maxTextBytes = 4096
	// maxEvidence bounds a finding's map, and so the size of any event.
	maxEvidence = 32
)

// tidy bounds an event and removes what its sender may not choose.
func tidy(event *auditv1.Event) {
	event.Origin = nil
	if !event.GetTime().IsValid() {
		event.Time = timestamppb.Now()
	}
	// No string can be longer than the whole, and most events are far shorter than this.
	if proto.Size(event) > maxTextBytes {
		clip(event.ProtoReflect())
	}
}

// clip walks the message, so that a field added to the contract is bounded too.
func clip(message protoreflect.Message) {
	message.SetUnknown(nil)
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			clipMap(value.Map())
		case field.IsList():
			list := value.List()
			list.Truncate(min(list.Len(), maxEvidence))
			for i := range list.Len() {
				list.Set(i, clipped(list.Get(i)))
			}
		case field.Message() != nil:
			clip(value.Message())
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, clipped(value))
		}
		return true
	})
}

func clipMap(entries protoreflect.Map) {
	kept := 0
	entries.Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
		if kept == maxEvidence || len(key.String()) > maxTextBytes {
			entries.Clear(key)
			return true
		}
		kept++
		entries.Set(key, clipped(value))
		return true
	})
}

func clipped(value protoreflect.Value) protoreflect.Value {
	if text, ok := value.Interface().(string); ok {
		return protoreflect.ValueOfString(safetext.Clip(text, maxTextBytes))
	}
	return value
}
