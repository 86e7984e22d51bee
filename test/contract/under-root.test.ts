import { rootedMachine } from '../../packages/agent/src/providers/rooted-machine.fixture.ts';
import { testContract } from './contract-suite.ts';
import { coreCases } from './core-cases.ts';

testContract(() => rootedMachine(), coreCases);
