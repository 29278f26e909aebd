// Package schema derives a JSON Schema from a Go type, by the rules that ocelli.SchemaFor states.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

type provider interface{ JSONSchema() string }

type deriver struct {
	// The named types that are being derived, one inside the other.
	open map[reflect.Type]bool
	// The names in $defs of the types that contain themselves.
	names       map[reflect.Type]string
	definitions Object
}

// Of derives a type's schema. Its errors start with the path to the field at fault.
func Of(t reflect.Type) (Object, error) {
	d := deriver{open: map[reflect.Type]bool{}, names: map[reflect.Type]string{}}
	root, err := d.derive(t, "", t.String())
	if err == nil && len(d.definitions) > 0 {
		root.set("$defs", d.definitions)
	}
	return root, err
}

func (d *deriver) derive(t reflect.Type, tag reflect.StructTag, path string) (Object, error) {
	if t.Name() == "" {
		return d.describe(t, tag, path)
	}
	if d.open[t] && d.names[t] == "" {
		d.names[t] = "type" + strconv.Itoa(len(d.names)+1)
	}
	if d.names[t] == "" {
		d.open[t] = true
		described, err := d.describe(t, tag, path)
		delete(d.open, t)
		if err != nil || d.names[t] == "" {
			return described, err
		}
		d.definitions.set(d.names[t], described)
	}
	// One definition serves every field of the type, so no field's tags may change it.
	reference := Object{{"$ref", "#/$defs/" + d.names[t]}}
	return reference, applyTags(&reference, t, tag, path)
}

func (d *deriver) describe(t reflect.Type, tag reflect.StructTag, path string) (Object, error) {
	schema, err := ownSchema(t, path)
	if err != nil {
		return nil, err
	}
	if schema != nil {
		return schema, applyTags(&schema, t, tag, path)
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		inner, err := d.derive(t.Elem(), tag, path)
		return Object{{"anyOf", []Object{inner, {{"type", "null"}}}}}, err
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Array:
		return d.list(t, tag, path)
	case t.Kind() == reflect.Struct:
		schema, err = d.record(t, path)
	case t.Kind() == reflect.Map:
		schema, err = d.table(t, path)
	case t.Kind() == reflect.String:
		schema = Object{{"type", "string"}}
	case t.Kind() == reflect.Bool:
		schema = Object{{"type", "boolean"}}
	case zero.CanFloat():
		schema = Object{{"type", "number"}}
	case zero.CanInt():
		most := int64(math.MaxInt64) >> (64 - t.Bits())
		schema = Object{{"type", "integer"}, {"minimum", -most - 1}, {"maximum", most}}
	case zero.CanUint():
		most := uint64(math.MaxUint64) >> (64 - t.Bits())
		schema = Object{{"type", "integer"}, {"minimum", 0}, {"maximum", most}}
	default:
		err = fmt.Errorf("%s: %v has no fixed form in JSON; use a concrete type, or the tag json:\"-\"", path, t)
	}
	if err != nil {
		return nil, err
	}
	return schema, applyTags(&schema, t, tag, path)
}

// ownSchema is for types whose methods decide their JSON. It returns nil for the others.
func ownSchema(t reflect.Type, path string) (Object, error) {
	switch value := reflect.New(t).Interface().(type) {
	case provider:
		schema, err := parseObject(value.JSONSchema())
		if err != nil || schema == nil {
			return nil, fmt.Errorf("%s: JSONSchema of %v must return a JSON object with keywords", path, t)
		}
		return schema, nil
	case *time.Time:
		return Object{{"type", "string"}, {"format", "date-time"}}, nil
	case *json.Number:
		return Object{{"type", "number"}}, nil
	case json.Unmarshaler:
		return nil, fmt.Errorf("%s: %v decodes itself, so it needs a JSONSchema method", path, t)
	case encoding.TextUnmarshaler:
		return Object{{"type", "string"}}, nil
	}
	return nil, nil
}

func (d *deriver) list(t reflect.Type, tag reflect.StructTag, path string) (Object, error) {
	if t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() {
		return nil, fmt.Errorf("%s: %v is base64 in JSON; use a string or wider integers", path, t)
	}
	own, forItems := splitTags(tag, t.Kind())
	items, err := d.derive(t.Elem(), forItems, path+"[]")
	if err != nil {
		return nil, err
	}
	schema := Object{{"type", "array"}, {"items", items}}
	if t.Kind() == reflect.Array {
		schema = append(schema, member{"minItems", t.Len()}, member{"maxItems", t.Len()})
	}
	return schema, applyTags(&schema, t, own, path)
}

func (d *deriver) table(t reflect.Type, path string) (Object, error) {
	if t.Key().Kind() != reflect.String {
		return nil, fmt.Errorf("%s: the keys of %v are not strings", path, t)
	}
	values, err := d.derive(t.Elem(), "", path+"[]")
	if err != nil {
		return nil, err
	}
	schema := Object{{"type", "object"}, {"additionalProperties", values}}
	if _, isProvider := reflect.New(t.Key()).Interface().(provider); isProvider {
		names, err := ownSchema(t.Key(), path)
		return append(schema, member{"propertyNames", names}), err
	}
	return schema, nil
}

func (d *deriver) record(t reflect.Type, path string) (Object, error) {
	fields, err := fieldsOf(t, path)
	if err != nil {
		return nil, err
	}
	properties, required := Object{}, []string{}
	for _, f := range fields {
		if err := checkTags(f.Tag, path+"."+f.Name); err != nil {
			return nil, err
		}
		property, err := d.derive(f.Type, f.Tag, path+"."+f.Name)
		if err != nil {
			return nil, err
		}
		if description, has := f.Tag.Lookup("description"); has {
			property.set("description", description)
		}
		properties.set(f.key, property)
		if !f.optional {
			required = append(required, f.key)
		}
	}
	return Object{
		{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false},
	}, nil
}
