// A resource type is described once, in a file of this folder: its fields, its own rules and what it claims on a
// machine. The site reader, the compiler, the conflict rules, the editors' schema and the reference page all work from
// that definition, and name no type themselves. `built-in.ts` lists the types, and `traits.ts` has what the agent needs
// too.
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

/** A file of the site, as a compiled spec refers to it. */
export type CopiedFile = { digest: string; size: number };

/** What a copied folder holds. A `skipped` entry is one that the copy leaves out, and that a purge must spare. */
export type TreeEntry =
  { kind: 'file'; executable: boolean } | { kind: 'folder' } | { kind: 'link'; target: string } | { kind: 'skipped' };

/** A field that does harm if a variable in it is empty. */
export interface EmptyRisk {
  /** A field, or `name`. */
  field: string;
  /** What the resource would then do. It goes after "would". */
  effect: string;
  /** Only a variable that is a whole part of a path counts. */
  isPath?: boolean;
}

/**
 * How a field takes text that whoever starts a task may choose freely.
 * - `label`: it is only shown.
 * - `content`: it is written to the resource's file.
 * - `command`: as an argument, or through `quote`.
 * - `environment`: as the value of a variable of the resource's commands.
 */
export type FreeTextUse = 'label' | 'content' | 'command' | 'environment';

interface Definition<Fields extends TObject> {
  type: string;
  summary: string;
  name: TString;
  fields: Fields;
  /** It came after release 0.1.0, so a site may have a provider of this name already. That provider wins. */
  yieldsToSite?: true;
  /** What follows `type:` in the id, where that is not the name. */
  identity?(name: string, spec: Static<Fields>): string;
  /** Faults that the schema can't express, each a sentence that goes after the resource's id. */
  problems?(name: string, spec: Static<Fields>): string[];
  /** Further faults of a resource in a policy, which is kept true. A task's step happens once, and may have them. */
  policyProblems?(spec: Static<Fields>): string[];
  /**
   * Values that the schema takes but that are most likely mistakes. It gets the fields that hold no template, as they
   * were written. Each sentence goes after the resource's id.
   */
  warnings?(written: JsonObject): { field: string; sentence: string }[];
  /** Values that only an empty variable leaves behind, and that would do harm. Each sentence goes after the id. */
  hazards?(spec: Static<Fields>): string[];
  /** The fields in which the compiler refuses an empty variable, given the rendered spec. */
  emptyRisks?(spec: Static<Fields>): EmptyRisk[];
  /** By field, or `name`. Any other field takes a task's parameter only if that has `choices` or a `pattern`. */
  freeText?: Record<string, FreeTextUse>;
  /** For a type that holds text: the field that a rendered template or a small source goes in, and the template's. */
  text?: { field: string; templateField: string };
  /** For a type that copies a folder: the resource for each entry, and the types that `after` and `notify` can name. */
  entries?: {
    types: string[];
    resourceFor(entry: TreeEntry, spec: Static<Fields>): { type: string; spec: JsonObject };
  };
  /** For a type whose output goes to the host's store: the field with the key, and the one that makes the value. */
  remembers?: { keyField: string; madeBy: string };
  /** For a command that runs once: the text that it is remembered by. */
  onceText?(spec: Static<Fields>): string | undefined;
  /** For a command that its guards may let run again and again: its spec, changed to run only when notified. */
  onlyWhenNotified?(spec: Static<Fields>): JsonObject | undefined;
  /** Called with the rendered spec. Without it, the resource claims its id with its whole spec. */
  claims?(name: string, spec: Static<Fields>): Claim[];
}

export interface ResourceType<Fields extends TObject = TObject> extends Definition<Fields>, Traits {}

export function defineResourceType<Fields extends TObject>(definition: Definition<Fields>): ResourceType<Fields> {
  return { ...traitsOf(definition.type), ...definition };
}

/** The value of a field that a type's definition names, if it names one. */
export const fieldIn = <Value>(values: Record<string, Value>, field: string | undefined): Value | undefined =>
  field === undefined ? undefined : values[field];

/** For a type that removes whatever is at the path that is its name. */
export const removalRisks = (removes: boolean): EmptyRisk[] =>
  removes ? [{ field: 'name', effect: 'remove from a folder above the one that is meant', isPath: true }] : [];
