import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: {
      eqeqeq: "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Names must stay text." }))],
    },
  },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
