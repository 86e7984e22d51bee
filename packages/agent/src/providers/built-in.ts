import { checkProvider } from './commands/check.ts';
import { execProvider } from './commands/exec.ts';
import { createDnsRecordProvider } from './dns/dns-record.ts';
import { blockProvider } from './edits/block.ts';
import { lineProvider } from './edits/line.ts';
import { directoryProvider } from './files/directory.ts';
import { fileProvider, symlinkProvider } from './files/file.ts';
import { type Provider, register } from './provider.ts';

export const builtInProviders: Provider[] = [
  register(fileProvider),
  register(directoryProvider),
  register(symlinkProvider),
  register(lineProvider),
  register(blockProvider),
  register(execProvider),
  register(checkProvider),
  register(createDnsRecordProvider()),
  // One line per type.
];
