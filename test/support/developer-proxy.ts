// Tests run without the proxy of whoever runs them (vitest.config.ts). The few that fetch packages take it from here.
export const developerProxy: Record<string, string> = JSON.parse(process.env.TRUEUP_TEST_PROXY ?? '{}');
