import type { RenderedPolicy } from '@trueup/shared/protocol/catalog';
import { revisionFiles } from '../site/revision-files.ts';
import { formatSiteProblem } from '../site/site-files.ts';
import type { CompiledPolicy, CompileRequest, Compiler, FleetHost } from './compiler.ts';
import { createCompiler } from './create-compiler.ts';

/** One YAML file, or several files by path. A path that ends in `.sh` is executable. */
export type Written = string | Record<string, string | Uint8Array>;

export function filesOf(written: Written) {
  const entries = Object.entries(typeof written === 'string' ? { 'site.yaml': written } : written);
  return revisionFiles(
    new Map(entries.map(([path, text]) => [path, { bytes: Buffer.from(text), executable: path.endsWith('.sh') }])),
  );
}

export function hostOf(name: string, parts: Partial<FleetHost> = {}): FleetHost {
  return { name, labels: {}, facts: {}, namespaces: ['default'], ...parts };
}

export function requestFor(host: string, parts: Partial<CompileRequest> = {}): CompileRequest {
  return { site: 's', host, store: {}, secrets: {}, ...parts };
}

export async function loaded(written: Written, hosts = [hostOf('a')], compiler = createCompiler({ saltKey: 'key' })) {
  const result = await compiler.load('s', 'default', filesOf(written));
  if ('errors' in result) throw new Error(result.errors.map(formatSiteProblem).join('\n'));
  await compiler.updateFleet(hosts, []);
  return compiler;
}

export async function compileHost(compiler: Compiler, host = 'a', parts: Partial<CompileRequest> = {}) {
  const [policies = []] = await compiler.compile([requestFor(host, parts)]);
  return policies;
}

export function bodyOf(compiled: CompiledPolicy | undefined): RenderedPolicy {
  if (compiled?.outcome === 'rendered') return JSON.parse(compiled.rendered.body);
  throw new Error(compiled?.outcome === 'error' ? compiled.message : `The policy is ${compiled?.outcome}.`);
}

/** The first policy's resources by id. Throws its error, if it has one. */
export async function resourcesOf(written: Written, parts: Partial<CompileRequest> = {}, host = hostOf('a')) {
  const [first] = await compileHost(await loaded(written, [host]), host.name, parts);
  return Object.fromEntries(bodyOf(first).resources.map((resource) => [resource.id, resource]));
}

/** A site with one policy, whose first resource is on line 5. */
export { withResources } from '../check/site.fixture.ts';
