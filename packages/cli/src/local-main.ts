// The entry of dist/local.cjs, which holds `trueup local` and no other command.
import { bareProgram, runProgram } from './command-line/run-program.ts';
import { define } from './commands/local/local.ts';

void runProgram(() => {
  const program = bareProgram();
  define(program.command('local'));
  return program;
});
