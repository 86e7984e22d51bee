import { Facts } from '@trueup/shared/facts/fact-schema';
import Value from 'typebox/value';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { gatherFacts } from './gather-facts.ts';

// Types miss a key that a spread adds, and whatever systeminformation's own types get wrong.
test("this machine's facts are as the schema says, with no other key", async () => {
  expect([...Value.Errors(Facts, await gatherFacts(temporaryFolder()))]).toEqual([]);
});
