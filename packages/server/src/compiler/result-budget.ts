// One rendered policy has its limit, but the server receives all the policies of a batch of hosts at once.
import type {
  CompiledPolicy,
  CompiledTask,
  CompileRequest,
  Compiler,
  RenderedBody,
} from '@trueup/language/compile/compiler';
import { parsedBytes } from '@trueup/language/settle/parsed-bytes';
import { batchTooLarge, type Room } from './batches.ts';

const megabytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MB`;

const bodyOf = (result: CompiledPolicy | CompiledTask): RenderedBody[] =>
  'rendered' in result ? [result.rendered] : [];

/** Many hosts may share a body, which is measured only once. */
const measured = new WeakMap<RenderedBody, number>();

function bytesOf(rendered: RenderedBody): number {
  const bytes = measured.get(rendered) ?? parsedBytes(rendered.body);
  measured.set(rendered, bytes);
  return bytes;
}

/** Fails the largest of one host's policies, until the others fit. */
function policiesWithin(budget: number, policies: CompiledPolicy[]): CompiledPolicy[] {
  const sizeOf = (each: CompiledPolicy): number => (each.outcome === 'rendered' ? bytesOf(each.rendered) : 0);
  const total = policies.reduce((sum, each) => sum + sizeOf(each), 0);
  if (total <= budget) return policies;
  const refused = new Set<CompiledPolicy>();
  let excess = total - budget;
  for (const each of [...policies].sort((a, b) => sizeOf(b) - sizeOf(a))) {
    if (excess > 0) refused.add(each);
    excess -= sizeOf(each);
  }
  const message =
    `This host's policies take ${megabytes(total)} of memory, and the server has room for ${megabytes(budget)}. Move ` +
    'large content to files/, or give the server a larger heap with NODE_OPTIONS=--max-old-space-size=MEGABYTES.';
  return policies.map((each) =>
    refused.has(each) ? { policy: each.policy, reads: each.reads, outcome: 'error', message } : each,
  );
}

/** Gives up as soon as the batch is too large. A worker that filled its heap would blame whichever policy came last. */
async function compileBatch<Request extends { host: string }, Result>(
  budget: number,
  requests: Request[],
  compile: (request: Request) => Promise<Result[]>,
  bodiesOf: (result: Result) => RenderedBody[],
): Promise<Result[]> {
  const canSplit = requests.some(({ host }) => host !== requests[0]?.host);
  const results: Result[] = [];
  // Hosts that share an object are sent one copy.
  const counted = new Set<RenderedBody>();
  let size = 0;
  for (const request of requests) {
    const own = await compile(request);
    results.push(...own);
    for (const rendered of own.flatMap(bodiesOf)) {
      if (!counted.has(rendered)) size += bytesOf(rendered);
      counted.add(rendered);
    }
    if (canSplit && size > budget) throw batchTooLarge();
  }
  return results;
}

/** A task has one body for a host, so the limit on a body bounds it. */
export function withinRoom(compiler: Compiler, room: Room): Compiler {
  const policiesFor = async (request: CompileRequest): Promise<CompiledPolicy[][]> =>
    (await compiler.compile([request])).map((policies) => policiesWithin(room.host, policies));
  return {
    ...compiler,
    compile: (requests) => compileBatch(room.batch, requests, policiesFor, (policies) => policies.flatMap(bodyOf)),
    compileTask: (requests) => compileBatch(room.batch, requests, (one) => compiler.compileTask([one]), bodyOf),
  };
}
