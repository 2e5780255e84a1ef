#include "store/transfer/secrets.h"

/* In gitignore syntax. docs/investigating.md lists them for users. */
static const char patterns[] =
    /* Environment files */
    ".env\n.env.*\n*.env\n.envrc\n.dev.vars\n"
    "!.env/\n!.env.example\n!.env.sample\n!.env.template\n"
    /* Keys */
    "*.pem\n*.key\n*.p12\n*.pfx\n*.jks\n*.keystore\n*.ppk\n*.kdbx\n"
    "id_rsa\nid_dsa\nid_ecdsa\nid_ed25519\n.ssh/\n.gnupg/\n"
    /* Git */
    ".git-credentials\n**/.git/config\n**/.config/git/credentials\n**/.config/gh/hosts.yml\n"
    /* Clouds */
    ".aws/\n.azure/\n**/.config/gcloud/\n**/.config/rclone/\n**/.kube/config\nkubeconfig\n"
    "**/.docker/config.json\n**/com.vercel.cli/auth.json\n.s3cfg\n.boto\n.vault-token\n"
    "credentials.json\n.credentials.json\nservice-account*.json\n"
    "*.tfstate\n*.tfstate.backup\n*.tfvars\n"
    /* Registries and databases */
    ".netrc\n.npmrc\n.pypirc\n**/.cargo/credentials*\n.pgpass\n.my.cnf\n.htpasswd\n";

int secrets_rules(struct rules **out)
{
    OWNED(rules) *rules = rules_new();

    TRY(rules_ignore(rules, slice_of_string(patterns), "the list of secret files"));
    *out = TAKE(rules);
    return 0;
}
