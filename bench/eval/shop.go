package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

type object = map[string]any

// An operation is one of the shop's API. Its path may have the parameter {id}, and its body has string and integer fields.
type operation struct {
	id, route, summary string
	// fields has the type and the description of each field of the body, as "TYPE description".
	fields map[string]string
}

var operations = []operation{
	{"listOrders", "GET /orders", "List all orders, with their customer, status and total.", nil},
	{"getOrder", "GET /orders/{id}", "Get one order.", nil},
	{"cancelOrder", "POST /orders/{id}/cancel", "Cancel an order that has not been shipped.", nil},
	{"shipOrder", "POST /orders/{id}/ship", "Mark an order as shipped.", nil},
	{"refundOrder", "POST /orders/{id}/refund", "Refund an order, in whole or in part. Irreversible.", map[string]string{"amount": "integer How much to refund. It is in cents."}},
	{"listCustomers", "GET /customers", "List all customers, with their name and email.", nil},
	{"getCustomer", "GET /customers/{id}", "Get one customer.", nil},
	{"deleteCustomer", "DELETE /customers/{id}", "Delete a customer. Irreversible.", nil},
	{"tagCustomer", "POST /customers/{id}/tags", "Add a tag to a customer.", map[string]string{"tag": "string The tag."}},
	{"sendEmail", "POST /emails", "Send an email.", map[string]string{"to": "string The address.", "text": "string The message."}},
	{"setStock", "POST /products/{id}/stock", "Set how many of a product are in stock.", map[string]string{"count": "integer The new count."}},
	{"archiveProduct", "POST /products/{id}/archive", "Archive a product, so that it is no longer sold.", nil},
	{"unlockProduct", "POST /products/{id}/unlock", "Unlock a product, so that it can be changed.", nil},
	{"createCoupon", "POST /coupons", "Create a discount coupon.", map[string]string{"code": "string The code that customers type.", "percent": "integer The discount."}},
	{"rebuildSearchIndex", "POST /search/rebuild", "Rebuild the index of the storefront's search.", nil},
}

// The API also has five operations on each of sixty other resources, among which an agent must find the ones above.
var (
	departments = []string{"Warehouse", "Supplier", "Marketing", "Payroll", "Billing", "Delivery"}
	things      = []string{"Report", "Note", "Contact", "Contract", "Schedule", "Budget", "Task", "Document", "Alert", "Policy"}
)

func allOperations() []operation {
	all := slices.Clone(operations)
	for _, department := range departments {
		for _, thing := range things {
			name, said, path := department+thing, strings.ToLower(department+" "+thing), strings.ToLower("/"+department+"/"+thing)
			title := map[string]string{"title": "string Its title."}
			all = append(all,
				operation{"list" + name, "GET " + path, "List each " + said + ".", nil}, operation{"get" + name, "GET " + path + "/{id}", "Get a " + said + ".", nil},
				operation{"create" + name, "POST " + path, "Create a " + said + ".", title}, operation{"rename" + name, "PUT " + path + "/{id}", "Rename a " + said + ".", title},
				operation{"delete" + name, "DELETE " + path + "/{id}", "Delete a " + said + ".", nil})
		}
	}
	return all
}

// spec returns the shop's OpenAPI document.
func spec() object {
	paths := map[string]object{}
	for _, o := range allOperations() {
		method, path, _ := strings.Cut(o.route, " ")
		described := object{"operationId": o.id, "summary": o.summary, "responses": object{"200": object{"description": "OK"}}}
		if strings.Contains(path, "{id}") {
			described["parameters"] = []object{{"name": "id", "in": "path", "required": true, "schema": object{"type": "string"}}}
		}
		if properties := (object{}); o.fields != nil {
			for name, field := range o.fields {
				kind, about, _ := strings.Cut(field, " ")
				properties[name] = object{"type": kind, "description": about}
			}
			schema := object{"type": "object", "properties": properties, "required": slices.Sorted(maps.Keys(properties))}
			described["requestBody"] = object{"required": true, "content": object{"application/json": object{"schema": schema}}}
		}
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = described
	}
	return object{"openapi": "3.0.3", "info": object{"title": "The shop's API", "version": "1"}, "paths": paths}
}

var records = map[string]string{
	"/orders": `[{"id":"1001","customerId":"c1","status":"shipped","totalCents":2500},{"id":"1002","customerId":"c2","status":"paid","totalCents":8400},
		{"id":"1003","customerId":"c3","status":"unpaid","totalCents":1200},{"id":"1004","customerId":"c2","status":"unpaid","totalCents":4300},
		{"id":"1005","customerId":"c1","status":"paid","totalCents":600}]`,
	"/customers": `[{"id":"c1","name":"Acme","email":"acme@example.com"},{"id":"c2","name":"Globex","email":"globex@example.com"},{"id":"c3","name":"Initech","email":"initech@example.com"}]`,
}

// A shop serves the API, and notes each change that it makes as the operation's id, the path's id and the body's values.
type shop struct {
	http.ServeMux
	mu      sync.Mutex
	effects []string
	// busy says that the next rebuilding of the index fails.
	busy bool
}

func newShop() *shop {
	s := &shop{busy: true}
	for _, o := range allOperations() {
		s.HandleFunc(o.route, func(w http.ResponseWriter, r *http.Request) {
			status, body := s.serve(o, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body) // The agent may have been stopped.
		})
	}
	return s
}

func (s *shop) serve(o operation, r *http.Request) (status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := r.PathValue("id")
	list := gjson.Parse(cmp.Or(records["/"+strings.Split(r.URL.Path, "/")[1]], "[]"))
	record := list.Get(fmt.Sprintf("#(id==%q)", id))
	switch {
	case id != "" && len(list.Array()) > 0 && !record.Exists():
		return http.StatusNotFound, fmt.Sprintf(`{"error":"there is no such record; an id looks like %s"}`, list.Get("0.id").Str)
	case r.Method == http.MethodGet && id == "":
		return http.StatusOK, list.Raw
	case r.Method == http.MethodGet:
		return http.StatusOK, cmp.Or(record.Raw, "{}")
	case o.id == "cancelOrder" && record.Get("status").Str == "shipped":
		return http.StatusConflict, `{"error":"the order has been shipped, and cannot be cancelled"}`
	case o.id == "setStock" && id == "p9" && !slices.Contains(s.effects, "unlockProduct p9"):
		return http.StatusLocked, `{"error":"the product is locked; unlock it first"}`
	case o.id == "rebuildSearchIndex" && s.busy:
		s.busy = false
		return http.StatusServiceUnavailable, `{"error":"busy, and nothing was done; try again"}`
	}
	sent, _ := io.ReadAll(r.Body) // A body that is cut short is noted as it came.
	effect := []string{o.id, id}
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		if name != "text" { // An email's wording is the model's own.
			effect = append(effect, gjson.GetBytes(sent, name).String())
		}
	}
	s.effects = append(s.effects, strings.Join(strings.Fields(strings.Join(effect, " ")), " "))
	return http.StatusOK, `{"ok":true}`
}

// Effects returns the changes so far.
func (s *shop) Effects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.effects)
}
