import js from "@eslint/js";
import typescript from "typescript-eslint";

const markup = "Data must stay text: build elements with dom.js.";
const linkable = "views/bundle.py links only named imports from this folder and exported declarations.";

export default [
  js.configs.recommended,
  ...typescript.configs.strict.map((config) => ({ ...config, files: ["labextension/src/*.ts"] })),
  {
    rules: {
      // tsc knows the browser's globals.
      "no-undef": "off",
      eqeqeq: "error",
      "max-len": ["error", 120],
      "max-lines": ["error", 400],
      "no-eval": "error",
      "no-inline-comments": ["error", { ignorePattern: "@type" }],
      "no-new-func": "error",
      "no-shadow": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"].map((property) => ({
          property,
          message: markup,
        })),
      ],
    },
  },
  {
    files: ["jupyter_prof/views/viewer/*.js"],
    rules: {
      "no-restricted-syntax": [
        "error",
        ...[
          "ExportDefaultDeclaration",
          "ExportAllDeclaration",
          "ExportNamedDeclaration[declaration=null]",
          "ExportNamedDeclaration > VariableDeclaration[kind!='const']",
          "ImportDefaultSpecifier",
          "ImportNamespaceSpecifier",
          "ImportDeclaration[source.value!=/^\\.\\u002F[\\w-]+\\.js$/]",
        ].map((selector) => ({ selector, message: linkable })),
      ],
    },
  },
];
