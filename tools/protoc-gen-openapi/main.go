// Command protoc-gen-openapi writes the OpenAPI document of the REST API. The stock generators describe
// protojson, whereas the API speaks the JSON of package apijson.
package main

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

type object = map[string]any

func main() {
	protogen.Options{}.Run(func(plugin *protogen.Plugin) error {
		plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
		d := document{paths: map[string]object{}, schemas: object{"Error": errorSchema()}}
		for _, file := range plugin.Files {
			for _, service := range file.Services {
				for _, method := range service.Methods {
					if err := d.add(method.Desc); err != nil {
						return err
					}
				}
			}
		}
		text, err := json.Marshal(d.whole(), json.Deterministic(true), jsontext.WithIndent("  "))
		if err != nil {
			return err
		}
		_, err = plugin.NewGeneratedFile("openapi.json", "").Write(append(text, '\n'))
		return err
	})
}

type document struct {
	paths   map[string]object
	schemas object
}

func (d document) whole() object {
	return object{
		"openapi": "3.1.0",
		"info": object{"title": "itx", "version": "v1", "description": "A `ref` is \"global\", a project's id or slug, " +
			"a context's id, or \"self\". A `namespace` is \"global\", or a project's id or slug. A stream's `path` may span segments."},
		"security": []object{{"token": []string{}}},
		"paths":    d.paths,
		"components": object{
			"schemas":         d.schemas,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses": object{"Error": object{
				"description": "The call failed. The status matches the code.",
				"content":     object{"application/json": object{"schema": ref("Error")}},
			}},
		},
	}
}

var variable = regexp.MustCompile(`\{(\w+)(=[^}]*)?\}`)

func (d document) add(method protoreflect.MethodDescriptor) error {
	rule := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	if rule == nil {
		return nil
	}
	verb, pattern := route(rule)
	// The gateway reads a GET or a DELETE from its query, and all of any other request from its body.
	hasBody := verb != http.MethodGet && verb != http.MethodDelete
	if pattern == "" || len(rule.GetAdditionalBindings()) > 0 || hasBody != (rule.GetBody() == "*") || method.IsStreamingClient() {
		return fmt.Errorf("%s has an HTTP rule that the gateway does not serve", method.FullName())
	}
	var parameters []object
	path := variable.ReplaceAllStringFunc(pattern, func(match string) string {
		field := method.Input().Fields().ByName(protoreflect.Name(variable.FindStringSubmatch(match)[1]))
		parameters = append(parameters, describe(field, object{"name": field.JSONName(), "in": "path", "required": true, "schema": object{"type": "string"}}))
		return "{" + field.JSONName() + "}"
	})
	service := strings.TrimSuffix(string(method.Parent().Name()), "Service")
	content := object{"application/json": object{"schema": d.message(method.Output())}}
	operation := describe(method, object{"operationId": service + "_" + string(method.Name()), "tags": []string{service}})
	if rest := apijson.ShapeOf(method.Input()).Outside(pattern); hasBody {
		operation["requestBody"] = object{"required": true, "content": object{"application/json": object{"schema": d.object(rest)}}}
	} else {
		parameters = append(parameters, d.query(rest)...)
	}
	if method.IsStreamingServer() {
		content = events("The data of each event is a " + string(method.Output().FullName()) + ".")
	}
	if method.FullName() == "itx.streams.v1.StreamsService.Read" {
		parameters = d.addTail(method.Parent().(protoreflect.ServiceDescriptor).Methods().ByName("Tail"), pattern, parameters, content)
	}
	if parameters != nil {
		operation["parameters"] = parameters
	}
	operation["responses"] = object{
		"200":     object{"description": "The call succeeded.", "content": content},
		"default": object{"$ref": "#/components/responses/Error"},
	}
	if d.paths[path] == nil {
		d.paths[path] = object{}
	}
	d.paths[path][strings.ToLower(verb)] = operation
	return nil
}

func route(rule *annotations.HttpRule) (verb, pattern string) {
	for verb, pattern := range map[string]string{
		http.MethodGet: rule.GetGet(), http.MethodPost: rule.GetPost(), http.MethodPut: rule.GetPut(),
		http.MethodPatch: rule.GetPatch(), http.MethodDelete: rule.GetDelete(),
	} {
		if pattern != "" {
			return verb, pattern
		}
	}
	return "", ""
}

func (d document) query(fields []*apijson.Field) (parameters []object) {
	for _, f := range fields {
		parameters = append(parameters, describe(f.FieldDescriptor, object{"name": f.JSONName(), "in": "query", "schema": d.field(f)}))
	}
	return parameters
}

// addTail adds to the route of Read what it does for a client that accepts server-sent events.
func (d document) addTail(tail protoreflect.MethodDescriptor, pattern string, parameters []object, content object) []object {
	content["text/event-stream"] = events("A tail, which takes no `limit` and no `beforeOffset`. The data of each event is an " +
		"itx.streams.v1.Event, and its id is the offset. Events named `signal` are signals.")["text/event-stream"]
	for _, parameter := range d.query(apijson.ShapeOf(tail.Input()).Outside(pattern)) {
		if !slices.ContainsFunc(parameters, func(known object) bool { return known["name"] == parameter["name"] }) {
			parameter["description"] = fmt.Sprint("For a tail only. ", parameter["description"])
			parameters = append(parameters, parameter)
		}
	}
	return append(parameters, object{
		"name": "Last-Event-ID", "in": "header", "schema": object{"type": "integer"},
		"description": "For a tail only. Starts after this offset, whatever the query says.",
	})
}

func events(description string) object {
	return object{"text/event-stream": object{"schema": object{"type": "string", "description": description}}}
}

func errorSchema() object {
	return object{"type": "object", "required": []string{"code", "message"}, "properties": object{
		"code": object{"type": "string", "enum": []errs.Code{
			errs.BadRequest, errs.Unauthenticated, errs.Forbidden, errs.NotFound, errs.Conflict,
			errs.CapabilityError, errs.LimitExceeded, errs.Internal, errs.Unavailable, errs.Timeout,
		}},
		"message": object{"type": "string"},
		"details": object{"type": "object"},
	}}
}
