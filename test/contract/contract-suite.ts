import { type ContractCase, type ContractMachine, runContract } from '@trueup/agent/providers/contract/contract';
import { expect, test } from 'vitest';

/** One test per case, named by its key. `reach` is called inside the test, so it may make a machine for it alone. */
export function testContract(
  reach: () => ContractMachine | Promise<ContractMachine>,
  cases: Record<string, ContractCase | (() => ContractCase | Promise<ContractCase>)>,
): void {
  for (const [title, subject] of Object.entries(cases)) {
    test(`${title} keeps the contract`, async () => {
      const results = await runContract(await reach(), typeof subject === 'function' ? await subject() : subject);
      expect(results.filter(({ status }) => status === 'failed')).toEqual([]);
    });
  }
}
