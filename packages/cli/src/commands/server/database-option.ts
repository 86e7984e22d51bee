import { Option } from 'commander';

/** The environment keeps a password out of the list of processes. */
export function databaseOption(description = 'A postgres:// address. Default: SQLite, in the data folder.'): Option {
  return new Option('--database <url>', description).env('TRUEUP_DATABASE');
}
