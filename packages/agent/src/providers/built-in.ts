import type { Provider } from './provider.ts';

export const builtInProviders: Provider[] = [
  // One line per type.
];
