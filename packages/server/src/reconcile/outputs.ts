import type { Output } from '@trueup/shared/api/changes';
import { type CompileDeps, CompilePass } from './compile-pass.ts';
import { Waits } from './waits.ts';

/** The outputs of the last completed revision, for the fleet as it is now. */
export async function listOutputs(deps: CompileDeps, namespace: string): Promise<Output[]> {
  const { revision: number } = await deps.store.namespaces.get(namespace);
  if (number === 0) return [];
  const pass = await CompilePass.begin(deps);
  const revision = await pass.revision(namespace, number);
  const waits = new Waits(pass);
  const outputs: Output[] = [];
  for (const { name, waitsFor, value, error } of await deps.sites.with(revision, (site) =>
    deps.sites.compiler.outputs(site, pass.draining),
  )) {
    const unmet = (await Promise.all(waitsFor.map((each) => waits.unmet(revision, each)))).find((each) => each);
    if (unmet) outputs.push({ name, status: 'waiting', message: unmet.reason });
    else
      outputs.push(error === undefined ? { name, status: 'ready', value } : { name, status: 'failed', message: error });
  }
  return outputs;
}
