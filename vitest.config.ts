import { defineConfig } from "vitest/config";

const defineSuite = (name: string, include: string, options: object = {}) => ({
  extends: true as const,
  test: { name, include: [include], exclude: [], ...options },
});

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    // Generous, because tests wait for conditions and may share two cores with everything else.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    maxWorkers: 3,
    // Tests run side by side, and one that begins must not wipe the calls that another has recorded.
    clearMocks: false,
    // Tests run the built package as it ships.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      defineSuite("quick", "test/**/*.test.ts", { exclude: ["**/*.slow.test.ts", "**/*.browser.test.ts"] }),
      // Some take over a minute alone, and share the machine with the chaos test.
      defineSuite("slow", "test/**/*.slow.test.ts", { testTimeout: 360_000, hookTimeout: 360_000 }),
      defineSuite("browser", "test/**/*.browser.test.ts"),
    ],
  },
});
