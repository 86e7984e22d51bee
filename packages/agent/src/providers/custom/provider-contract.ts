import { TrueupError } from '@trueup/shared/errors';
import type { JsonObject } from '@trueup/shared/json';
import { type ContractCase, demand, machineWith, runContract, type StepResult } from '../contract/contract.ts';
import { Failure, type Provider, type ProviderContext } from '../provider.ts';
import { headerFor, type Program, runProgram } from './call-program.ts';
import { customProviderFactory } from './custom-provider.ts';

function resourceOf({ type, name }: ContractCase, spec: JsonObject) {
  return { id: `${type}:${name}`, type, name, spec };
}

async function refusesUnknownVersion(program: Program, subject: ContractCase, context: ProviderContext): Promise<void> {
  const header = { ...headerFor(program, 'observe', context.stateDir), protocol: 999_999 };
  const { type: _type, ...line } = resourceOf(subject, subject.spec);
  const { stdout } = await runProgram(program.definition, header, [line], context);
  demand(!/"current"\s*:/.test(stdout), 'It answered a call in a version of the protocol that it did not list.');
}

/** As when the agent dies between the provider's answer and its own journal. */
async function takesRepeatedOperation(
  provider: Provider,
  subject: ContractCase,
  context: ProviderContext,
): Promise<void> {
  const { spec, absent, drift } = subject;
  const resource = resourceOf(subject, spec);
  const compareNow = async () => {
    const [observed] = await provider.observe([resource], context);
    const difference = observed instanceof Failure ? observed : provider.diff(resource, observed, false);
    if (difference instanceof Failure) throw new TrueupError('contract-broken', difference.message);
    return { observed, difference };
  };
  const moveAway = async (): Promise<void> => {
    const other = absent?.spec ?? (typeof drift === 'object' ? drift.spec : spec);
    const resources = [{ name: subject.name, spec: other }];
    await machineWith([provider], context).drive({ type: subject.type, mode: 'enforce', resources });
  };
  await moveAway();
  const { observed, difference } = await compareNow();
  demand(difference, 'It found nothing to change.');
  const work = [{ resource, observed, difference, notified: false, operation: context.clock.id() }];
  for (const attempt of ['first', 'second']) {
    const [result] = await provider.apply(work, context);
    if (result instanceof Failure)
      throw new TrueupError('contract-broken', `The ${attempt} try failed: ${result.message}`);
  }
  demand(!(await compareNow()).difference, 'It differs after the second try.');
  await moveAway();
}

/** The contract of every provider, and then what only a custom one can get wrong. */
export function runProviderContract(
  program: Program,
  subject: ContractCase,
  context: ProviderContext,
): Promise<StepResult[]> {
  const provider = customProviderFactory()(program.definition, program.namespace);
  const canDiffer = subject.absent !== undefined || typeof subject.drift === 'object';
  return runContract(machineWith([provider], context), subject, {
    'an unknown protocol version is refused': () => refusesUnknownVersion(program, subject, context),
    'an operation can be tried again': canDiffer ? () => takesRepeatedOperation(provider, subject, context) : undefined,
  });
}
