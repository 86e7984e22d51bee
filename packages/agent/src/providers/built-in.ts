import { createDnsRecordProvider } from './dns/dns-record.ts';
import { type Provider, register } from './provider.ts';

export const builtInProviders: Provider[] = [
  register(createDnsRecordProvider()),
  // One line per type.
];
