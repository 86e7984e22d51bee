import type { Static, TObject, TString } from 'typebox';
import type { JsonObject } from '../json.ts';
import { type Traits, traitsOf } from './traits.ts';

/** Something on a machine that a resource decides. Two resources that decide one key differently conflict. */
export interface Claim {
  /** What is touched, in words fit for a message: `the content of /etc/hosts`. */
  key: string;
  /** What is wanted of it. Equal values merge. */
  value: string;
}

interface Definition<Fields extends TObject> {
  type: string;
  summary: string;
  name: TString;
  fields: Fields;
  /** What follows `type:` in the id, where that is not the name. */
  identity?(name: string, spec: Static<Fields>): string;
  /** Faults that the schema can't express, each a sentence that goes after the resource's id. */
  problems?(name: string, spec: Static<Fields>): string[];
  /**
   * Values that the schema takes but that are most likely mistakes. It gets the fields that hold no template, as they
   * were written. Each sentence goes after the resource's id.
   */
  warnings?(written: JsonObject): { field: string; sentence: string }[];
  /** Called with the rendered spec. Without it, the resource claims its id with its whole spec. */
  claims?(name: string, spec: Static<Fields>): Claim[];
}

export interface ResourceType<Fields extends TObject = TObject> extends Definition<Fields>, Traits {}

export function defineResourceType<Fields extends TObject>(definition: Definition<Fields>): ResourceType<Fields> {
  return { ...traitsOf(definition.type), ...definition };
}
