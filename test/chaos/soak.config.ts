import { defineConfig } from 'vitest/config';
import usual from '../../vitest.config.ts';

export default defineConfig((run) => ({ test: { ...usual(run).test, include: ['test/chaos/soak.ts'] } }));
