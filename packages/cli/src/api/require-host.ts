import type { Client } from './client.ts';

/** For a list that came back empty: under a mistyped name, that would read as a host with nothing wrong. */
export async function requireHost(client: Client, host: string | undefined): Promise<void> {
  if (host !== undefined) await client.call('GET /hosts/:host', { params: { host } });
}
