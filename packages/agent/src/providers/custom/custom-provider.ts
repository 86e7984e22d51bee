// A custom provider is a program of the site. Each call starts it once, and exchanges JSON lines with it
// (`protocol.ts`). The program reports what exists and makes changes. The agent does the comparing (`compare.ts`) and
// keeps to the limits that the site declared (`dispatch.ts`). `serve-provider.ts` is the other end: the helper that
// such programs import.
import { formatDuration } from '@trueup/shared/duration';
import type { JsonObject } from '@trueup/shared/json';
import type { CustomProvider, Resource } from '@trueup/shared/protocol/catalog';
import { defineProvider, Failure, type Provider, type ProviderContext, type Work } from '../provider.ts';
import type { Program } from './call-program.ts';
import { type Current, compare, inverseOf } from './compare.ts';
import { Dispatch, Throttle } from './dispatch.ts';
import { type AnswerLine, type ApplyLine, type CallHeader, type ObserveLine, providerProtocol } from './protocol.ts';

export interface ObservedCustom {
  current: Current;
}

/** Why this agent won't run what a catalog describes. */
function refusalOf(definition: CustomProvider): string | undefined {
  const { type, protocol, batchSize, concurrency, timeoutMs } = definition;
  if (protocol !== providerProtocol) {
    const known = `this agent speaks only version ${providerProtocol}`;
    return `The provider ${type} is declared with version ${protocol} of the provider protocol, and ${known}.`;
  }
  if (Object.keys(definition).some((key) => key.startsWith('state'))) {
    return `The catalog tries to set the state of the provider ${type}. Only the provider itself writes that.`;
  }
  if (Math.min(batchSize, concurrency, timeoutMs) < 1) {
    return `The provider ${type} needs a batch size, a concurrency and a timeout above zero.`;
  }
  return undefined;
}

function failureOf(type: string, answer: AnswerLine): Failure {
  if (!('retry_after_ms' in answer))
    return new Failure(('error' in answer && answer.error) || `The provider ${type} failed.`);
  const ms = Math.ceil(answer.retry_after_ms);
  const message = `The provider ${type} asks to retry after ${formatDuration(ms)}.`;
  return new Failure(message, { retryAfterMs: ms, harmless: message });
}

function observeLine({ id, name, spec }: Resource): ObserveLine {
  return { id, name, spec };
}

function applyLine({
  resource,
  operation,
  difference,
  observed,
  notified,
}: Work<JsonObject, ObservedCustom>): ApplyLine {
  const { action } = difference;
  return { ...observeLine(resource), operation, action, current: observed.current, notified: Boolean(notified) };
}

function providerFor(program: Program, throttle: Throttle): Provider {
  const { type } = program.definition;
  const refusal = refusalOf(program.definition);
  const ask = (call: CallHeader['call'], lines: ObserveLine[], context: ProviderContext): Promise<AnswerLine[]> =>
    new Dispatch(program, throttle, call, context).run(lines);

  return defineProvider<JsonObject, ObservedCustom>({
    kind: 'custom',
    type,
    async observe(resources, context) {
      if (refusal) return resources.map(() => new Failure(refusal, { harmless: refusal }));
      const answers = await ask('observe', resources.map(observeLine), context);
      return answers.map((each) => ('current' in each ? { current: each.current as Current } : failureOf(type, each)));
    },
    diff: ({ spec }, { current }, notified) => compare(spec, current, Boolean(notified)),
    async apply(work, context) {
      const answers = await ask('apply', work.map(applyLine), context);
      return answers.map((each) => ('done' in each ? { message: each.message } : failureOf(type, each)));
    },
    inverse: async ({ spec }, { current }) => inverseOf(spec, current),
  });
}

/** One for each agent, so that a provider's limits hold across policies, and across revisions of its program. */
export function customProviderFactory(): (definition: CustomProvider, namespace: string) => Provider {
  const throttles = new Map<string, Throttle>();
  return (definition, namespace) => {
    const key = `${namespace}/${definition.type}`;
    const throttle = throttles.get(key) ?? new Throttle();
    throttles.set(key, throttle);
    return providerFor({ definition, namespace }, throttle);
  };
}
