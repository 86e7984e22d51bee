import { ModuleKeys } from '../schema/site-schema.ts';
import type { Module } from '../site/site.ts';
import { quote } from '../site/wording.ts';
import type { Entry } from '../yaml/yaml-tree.ts';
import { parseParameters } from './parse-parameters.ts';
import { parseResources, type ResourceContext } from './parse-resources.ts';
import { varsOf } from './parse-templated.ts';
import { Section } from './section.ts';

export function parseModule(name: string, entry: Entry, context: ResourceContext): Module {
  const { problems } = context;
  const section = new Section(entry, ModuleKeys, `The module ${quote(name)}`, problems);
  return {
    name,
    place: entry.place,
    params: parseParameters(section),
    vars: varsOf(section.map('vars'), problems),
    resources: parseResources(section.node('resources'), context),
  };
}
