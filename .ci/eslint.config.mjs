import { createRequire } from "node:module";

const require = createRequire(new URL("../.cache/lint-js/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  {
    languageOptions: { globals: require("globals").nodeBuiltin },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
