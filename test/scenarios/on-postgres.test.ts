import { describeWithPostgres } from '../support/with-postgres.ts';

// The scenarios are the real check of the queries, so those that cover the most of them run on both databases.
describeWithPostgres('on PostgreSQL', async () => {
  await import('./protocol.test.ts');
  await import('./admin-api.test.ts');
  await import('./gate.test.ts');
  await import('./blocked.test.ts');
  await import('./reboots.test.ts');
  await import('./staged-inputs.test.ts');
  await import('./drains.test.ts');
  await import('./routes.test.ts');
  await import('./namespaces.test.ts');
});
