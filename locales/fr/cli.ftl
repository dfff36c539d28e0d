cli-usage = Utilisation :
cli-verb = COMMANDE
cli-verbs = Commandes
cli-operands = Arguments
cli-flags = Options
cli-global = Options générales
cli-example = Exemple : { $example }

## Commandes

verb = Exécute des commandes et transfère des fichiers sur des serveurs SSH, par une file d'attente persistante
verb-mcp = Servir un agent par MCP, sur l'entrée et la sortie standard
    .example = convoi mcp --toolsets default,files
verb-exec = Exécuter une commande, afficher sa sortie et rendre son code
    .example = convoi exec web1 -- 'df -h | sort'
verb-cp = Copier des fichiers vers, depuis ou entre des serveurs
    .example = convoi cp app.tar web1:versions/
verb-sync = Ne copier que ce qui diffère
    .example = convoi sync --delete site group:web:/var/www
verb-jobs = Lister ou chercher des tâches, les plus récentes d'abord
    .example = convoi jobs --output 'disk full' --since 7d
verb-status = Afficher une tâche ou un lot
    .example = convoi status 3f2a
verb-logs = Afficher toute la sortie d'une tâche ou d'un lot
    .example = convoi logs -f 3f2a
verb-wait = Attendre une tâche ou un lot, et rendre son code
    .example = convoi wait 3f2a
verb-cancel = Arrêter une tâche ou un lot
    .example = convoi cancel 3f2a
verb-retry = Relancer ce qui n'a pas abouti
    .example = convoi retry --timeout 30m 3f2a
verb-servers = Lister les serveurs, vérifier leur état ou approuver une clé d'hôte
    .example = convoi servers status group:web
verb-servers-list = Lister les serveurs
verb-servers-status = Afficher la latence, la charge, la mémoire et le disque
verb-servers-trust = Approuver la nouvelle clé d'hôte d'un serveur
verb-approve = Laisser s'exécuter, une fois, une tâche ou un lot en attente d'approbation
    .example = convoi approve 3f2a
verb-deny = Refuser une tâche ou un lot en attente d'approbation
    .example = convoi deny 3f2a --reason 'après la sauvegarde'
verb-audit = Afficher, exporter ou vérifier qui a demandé quoi
    .example = convoi audit --verdict deny --since 1d
verb-audit-list = Afficher les derniers enregistrements
verb-audit-export = Écrire chaque enregistrement retenu comme une ligne JSON
verb-audit-verify = Vérifier qu'aucun enregistrement n'a été altéré ni retiré
verb-schedules = Lister, définir, suspendre ou supprimer des planifications
verb-schedules-list = Lister les planifications
verb-schedules-set = Lancer une commande, un transfert ou un runbook par cron ou à intervalle, ou modifier une planification
    .example = convoi schedules set backup --cron '30 2 * * *' --timeout 2h db1 -- ./backup.sh
verb-schedules-show = Afficher les prochaines et dernières exécutions d'une planification
verb-schedules-pause = Ne rien lancer jusqu'à la reprise
verb-schedules-resume = Reprendre une planification en pause
verb-schedules-remove = Supprimer une planification
verb-rooms = Parler aux agents, et suivre les événements des tâches
verb-rooms-list = Lister les salons
verb-rooms-read = Afficher les derniers messages d'un salon
    .example = convoi rooms read -f deploy
verb-rooms-send = Envoyer un message dans un salon
    .example = convoi rooms send deploy 'Allez-y'
verb-rooms-close = Fermer un salon à tous
verb-rooms-open = Rouvrir un salon fermé
verb-call = Appeler un outil et afficher son résultat en JSON
    .example = convoi call task_status '{"{"}"id": "3f2a"{"}"}'
verb-notify = Afficher les livraisons d'avis, ou envoyer un essai
    .example = convoi notify test ops
verb-notify-list = Afficher l'état et les derniers avis de chaque destination
verb-notify-test = Envoyer tout de suite un avis d'essai
verb-init = Écrire un fichier de configuration, et afficher les lignes pour les clients MCP
verb-check = Vérifier la configuration et les inventaires, et tester les serveurs
    .example = convoi check group:web
verb-import = Importer le dossier de données de mcp-sftp-orchestrator
    .example = convoi import ~/.config/mcp-orchestrator
verb-export = Écrire toutes les tâches et leur sortie en lignes JSON
    .example = convoi export queue.jsonl
verb-backup = Écrire tout le dossier de données en un fichier, sans arrêter les tâches
    .example = convoi backup convoi.tar.gz
verb-restore = Restaurer une sauvegarde dans un dossier de données vide, ou ajouter les tâches d'un export
    .example = convoi restore convoi.tar.gz
verb-recover = Reconstruire une file endommagée à partir de ses restes et de l'audit. Rien n'est relancé
verb-daemon = Lancer, consulter ou arrêter le démon
verb-daemon-run = Lancer le démon au premier plan
verb-daemon-status = Dire si le démon tourne, sans le démarrer
verb-daemon-stop = Arrêter le démon ; les commandes continuent sur les serveurs
verb-help = Expliquer une commande

## Options : flag-COMMANDE-NOM l'emporte sur flag-NOM

flag-config = Le fichier de configuration (ou CONVOI_CONFIG)
flag-data-dir = Le dossier de données (ou CONVOI_DATA_DIR)
flag-url = Un démon distant (aussi CONVOI_URL), avec le jeton de CONVOI_TOKEN
flag-lang = La langue (ou CONVOI_LANG)
flag-json = Afficher le résultat en JSON
flag-help = Afficher cette aide
flag-version = Afficher la version
flag-verb = La commande
flag-toolsets = Les jeux d'outils offerts à l'agent
flag-target = Un serveur, utilisateur@hôte, une liste à virgules, group:NOM, un motif ou all
flag-check-target = Les serveurs à tester
flag-cmd = Un seul mot est un script shell ; plusieurs sont un programme et ses arguments
flag-cwd = Le dossier d'exécution
flag-env = Définir une variable
flag-stdin = Transmettre l'entrée standard, du texte UTF-8, à la commande
flag-pty = Exécuter dans un terminal ; la tâche n'est alors pas durable
flag-stream = Afficher les lignes à mesure, chacune après le nom de son serveur
flag-wait = Si le résultat est une tâche ou un lot qui n'a pas fini, attendre sa fin
flag-ok-codes = Codes de sortie valant succès
flag-timeout = Arrêter la tâche après ce délai, comme 90 ou 15m ; 0 : sans limite
flag-exec-timeout = Arrêter la commande après ce délai, comme 90 ou 15m. 10m par défaut ; 0 : sans limite
flag-sudo = Agir en tant que root sur le serveur
flag-sudo-user = Agir en tant que cet utilisateur sur le serveur
flag-detach = Afficher l'identifiant de la tâche et la laisser tourner
flag-dry-run = Dire ce qui serait fait
flag-remind-after = Afficher un rappel si la tâche n'est pas finie d'ici là
flag-idempotency-key = La même clé redonne la même tâche
flag-priority = La plus haute passe d'abord
flag-run-at = Ne pas démarrer avant cette date, comme « 2027-01-31 02:30 »
flag-retries = Nouvelles tentatives après un échec
flag-after = Ne démarrer qu'après le succès de ces tâches ou lots
flag-notify-room = Avertir ce salon de ses événements
flag-concurrency = Serveurs simultanés au plus
flag-canary = Nombre de serveurs qui passent d'abord, et doivent tous réussir
flag-max-failures = Au-delà de ce nombre d'échecs, sauter le reste
flag-name = Le nom de la planification
flag-cron = Minute, heure, jour, mois et jour de la semaine
flag-every = Un intervalle, comme 15m
flag-timezone = Un nom IANA ; par défaut celui de cette machine
flag-overlap = Ce que fait une exécution si la précédente dure encore
flag-missed = Le sort des exécutions manquées pendant un arrêt
flag-room = Le nom du salon
flag-message = Le texte
flag-as = Le nom de l'expéditeur ; par défaut celui de votre compte
flag-rooms-read-follow = Continuer d'afficher les nouveaux messages
flag-rooms-read-cursor = Commencer après ce message ; 0 les donne tous
flag-yes = L'approuver aussitôt si une règle le demande
flag-approve-yes = Ne pas demander de confirmation sur un terminal
flag-reason = Le motif, que l'agent lira
flag-audit-alias = Seulement les enregistrements sur ce serveur
flag-audit-tool = Seulement les appels de cet outil
flag-audit-id = Seulement cet appel, cette tâche ou ce lot
flag-audit-file = Les fichiers antérieurs mis de côté, du plus ancien au plus récent
flag-who = Seulement cet appelant : operator, operator:COMPTE, agent, agent:CLIENT ou token:NOM
flag-verdict = Seulement ce verdict
flag-since = Depuis cette date, cet instant RFC 3339, ou cette ancienneté, comme 2h
flag-audit-until = Jusqu'à cet instant, écrit comme pour --since
flag-jobs-until = Jusqu'à cet instant, écrit comme pour --since
flag-search = Seulement les tâches dont une commande, un chemin ou un nom contient ce texte
flag-output = Seulement les tâches dont une ligne de sortie correspond, avec ces lignes
flag-source = Un chemin ou un motif, ici ou sous la forme alias:chemin
flag-destination = Un chemin, ici ou sous la forme alias:chemin
flag-force = Remplacer les fichiers existants
flag-pickup = Relever chaque fichier une seule fois, quand il est stable. N'en trouver aucun est un succès
flag-settle = Pour un relevé, la durée sans changement exigée d'un fichier. Par défaut : 10s
flag-remove-source = Pour un relevé, supprimer chaque source une fois sa copie sur le disque
flag-move-to = Pour un relevé, déplacer chaque source dans ce dossier de son serveur
flag-recursive = Les dossiers sont toujours copiés en entier
flag-delete = Supprimer de la destination ce qui manque à la source
flag-verify = Vérifier chaque fichier par SHA-256
flag-in-place = Écrire directement sous le nom final, pour une passerelle, une boîte de dépôt ou un fichier monté
flag-exclude = Ne pas copier ni supprimer ce qui correspond
flag-limit-rate = Débit maximal par seconde, comme 5MiB
flag-status = Seulement les tâches de ce statut
flag-jobs-alias = Seulement les tâches de ces serveurs
flag-batch-id = Seulement les tâches de ce lot
flag-limit = Combien en lister
flag-cursor = Reprendre après une page précédente
flag-id = Un identifiant, ou un début unique de celui-ci
flag-follow = Continuer jusqu'à la fin de la tâche. Les lignes d'un lot suivent le nom de leur serveur
flag-abandon = Abandonner une tâche dont le serveur est injoignable
flag-alias = Le serveur
flag-fingerprint = L'empreinte de la clé, SHA256:…, confirmée par un autre moyen
flag-tool = Le nom de l'outil ; `convoi call help` les liste
flag-arguments = Ses arguments en objet JSON, ou - pour les lire sur l'entrée standard
flag-connect = Tester tous les serveurs de `all`
flag-folder = Le dossier qui contient servers.json
flag-export-file = Le fichier à écrire ; par défaut la sortie standard
flag-backup-file = Le fichier à écrire, ou - pour la sortie standard
flag-restore-file = Le fichier à lire ; par défaut l'entrée standard
flag-resume = Reprendre les tâches inachevées et les planifications. Seulement si la file d'origine ne tourne plus jamais
flag-on-demand = Démarré par un client

## Résultats

cli-ago = il y a { $duration }
cli-cancelling = Annulation de { $id }. Un second Ctrl-C quitte sans attendre.
cli-check_failed = { $alias } : échec à l'étape { $stage ->
        [config] des réglages
        [name] de la résolution du nom
        [tcp] TCP
        [host_key] de la clé d'hôte
        [login] de l'authentification
        [shell] du shell
       *[sftp] SFTP
    }. { $cause }
cli-check_passed = { $alias } : le nom, TCP, la clé d'hôte, l'authentification, le shell et SFTP fonctionnent.
cli-checked = { $path } : { $servers } { $servers ->
        [one] serveur
       *[other] serveurs
    }, { $problems } { $problems ->
        [one] problème
       *[other] problèmes
    }.
cli-daemon_absent = Le démon ne tourne pas.
cli-daemon_running = Le démon tourne : pid { $pid }, version { $version }, { $unfinished } { $unfinished ->
        [one] tâche inachevée
       *[other] tâches inachevées
    }.
cli-token = Votre jeton est { $name }, de rôle { $role }.
cli-daemon_stopped = Le démon est arrêté.{ $unfinished ->
        [0] {""}
       *[other] {" "}Tâches inachevées, reprises à son prochain démarrage : { $unfinished }.
    }
cli-exported = { $count } { $count ->
        [one] tâche exportée
       *[other] tâches exportées
    }.
cli-restored = { $added } { $added ->
        [one] tâche restaurée
       *[other] tâches restaurées
    } ; { $known } { $known ->
        [one] déjà présente
       *[other] déjà présentes
    }.
cli-restored_at_rest = Sans --resume, les tâches inachevées reviennent terminées, les planifications en pause, et les tunnels sont omis.
cli-export_leaves_out = Un export omet les salons, les instantanés, l'audit, les avis, la mémoire des relevés et servers.json. `convoi backup` contient tout cela.
cli-backed_up = La sauvegarde contient la file et { $files } { $files ->
        [one] fichier
       *[other] fichiers
    } ({ $size }). Elle peut contenir des secrets, et omet le fichier de configuration et les runbooks.
cli-backup_restored = La sauvegarde du { $time } est restaurée. Enregistrements dans son audit : { $records }.
cli-backup_at_rest = Sans --resume, les tunnels sont omis. Tâches inachevées revenues terminées : { $jobs }. Planifications mises en pause : { $schedules }.
cli-more_matches = Il peut y en avoir d'autres : `convoi logs { $id }` affiche tout.
cli-plain_http = { $url } n'est pas chiffré : votre jeton est lisible tout au long du trajet.
cli-approved_by = Approuvé par { $by }.
cli-no_destinations = Aucun avis n'est envoyé. Une table `[notify.NOM]` du fichier de configuration nomme une destination.
cli-unfinished = { $id } n'a pas fini, et ce code de sortie n'en dit rien. Ajoutez --wait, ou lancez `convoi wait { $id }`.
cli-input_ignored = L'entrée standard n'a pas été envoyée à la commande. Ajoutez --stdin pour l'envoyer, ou </dev/null pour taire cet avis.
cli-excerpt = Ceci est un extrait. `convoi logs { $id }` affiche toute la sortie.
cli-retried_as = Relance : { $id }.
cli-nothing_to_recover = La file d'attente est saine et n'a pas été modifiée.
cli-recovered = La file d'attente est reconstruite. Tâches gardées telles quelles : { $kept }. Avec leur résultat tiré de l'audit : { $audit }. Au résultat inconnu : { $unknown }.
cli-recovered_unknown = `convoi jobs --status crashed` liste les tâches qui ont pu tourner. Vérifiez leurs serveurs avant de les relancer.
cli-recovered_schedules = Ces planifications sont en pause jusqu'à ce que vous les vérifiiez et lanciez `convoi schedules resume NOM` : { $names }.
cli-recovered_calls = Ce que ces appels ont enregistré dans la file est peut-être perdu, et `convoi audit --tool OUTIL` les montre : { $calls }.
cli-recovered_files = Les fichiers endommagés sont gardés dans { $path }, que vous pouvez supprimer.
cli-initialised = { $path } a été créé. Déclarez-y les serveurs absents de ssh_config. `convoi check NOM` en teste ensuite un.
cli-more = Il y en a d'autres : ajoutez --cursor { $cursor }
cli-in = dans { $duration }
cli-every = intervalle de { $period }
cli-no_rooms = Aucun salon. Un agent en crée un avec join_room, et une tâche avec --notify-room.
cli-no_schedules = Aucune planification. `convoi schedules set` en crée une.
cli-confirm = Approuver ceci, une fois ? (oui/non)
cli-approved = Approuvé. { $state }
cli-denied = Refusé. { $state }
cli-room_awaited = Aucun salon ne s'appelle encore « { $room } ». En attente de son premier message.
cli-yes = oui o yes y
cli-no_records = Aucun enregistrement.
cli-event-call = appel
cli-event-outcome = fin d'un appel
cli-event-asked = demande d'approbation
cli-event-approval = décision
cli-event-ended = fin
cli-and_more = { $names } et { $count } de plus
cli-earlier_records = Des enregistrements plus anciens sont omis ({ $count }). Augmentez --limit, ou utilisez `convoi audit export`.
cli-audit_whole = La chaîne est intacte, avec { $count } { $count ->
        [one] enregistrement
       *[other] enregistrements
    }. Dernière empreinte : { $hash }
cli-no_jobs = Aucune tâche.
cli-no_servers = Aucun serveur pour l'instant. Déclarez-les dans { $path } (créé par `convoi init`) ou dans ~/.ssh/config.
cli-plan = { $alias } : { $copy } à copier ({ $size }), { $skip } à ignorer, { $delete } à supprimer.
column-id = ID
column-server = SERVEUR
column-status = STATUT
column-created = CRÉÉE
column-work = TÂCHE
column-remark = REMARQUE
column-attempts = ESSAIS
column-notice = AVIS
column-name = NOM
column-when = QUAND
column-next = PROCHAINE
column-last = DERNIÈRE
column-due = PRÉVUE
column-room = SALON
column-members = MEMBRES
column-messages = MESSAGES
column-active = ACTIVITÉ
column-who = QUI
column-verdict = VERDICT
column-outcome = RÉSULTAT
column-user = UTILISATEUR
column-host = HÔTE
column-port = PORT
column-groups = GROUPES
column-origin = ORIGINE
column-latency = LATENCE (ms)
column-load = CHARGE
column-memory = MÉMOIRE (%)
column-disk = DISQUE (%)
config-template =
    # Configuration de Convoi. Les modifications s'appliquent sans redémarrage ; `convoi check` les valide.
    # Les hôtes de ~/.ssh/config fonctionnent déjà. `convoi init --example` décrit toutes les clés.

    # language = "fr"

    # [local]
    # roots = ["~/deploy"]    # là où les agents peuvent lire et écrire sur cette machine

    # [inventory]
    # ansible = ["hosts.ini"]

    # [servers.web1]
    # host = "web1.example.org"
    # user = "deploy"
    # key = "~/.ssh/id_ed25519"    # à défaut : l'agent SSH, puis les clés habituelles
    # groups = ["web"]
    # sudo_password = {"{"} command = "pass show web1" {"}"}    # ou une chaîne, env ou file

imported-notes = Notes : { $count }
imported-apis = API : { $count }
imported-projects = Projets : { $count }
imported-journals = Journaux d'intervention : { $count }
imported-tunnel_ports = Ports permis aux tunnels : { $count }
imported-tunnels = Tunnels : { $count }
imported-history = Lignes d'historique : { $count }
imported-jobs = Tâches : { $count }
imported-snapshots = Instantanés : { $count }
imported-deny_patterns = Motifs d'interdiction : { $count }

## Setting up

verb-dashboard = Se connecter au tableau de bord, dans un navigateur
verb-completions = Afficher le script qui complète commandes, options et serveurs dans un shell
    .example = source <(convoi completions bash)
verb-man = Afficher la page de manuel, ou en écrire une par commande
    .example = convoi man ~/.local/share/man/man1
verb-daemon-service = Afficher un fichier de service, pour que les planifications survivent à un redémarrage
    .example = convoi daemon service > ~/.config/systemd/user/convoi.service
flag-no-open = Seulement afficher l'adresse
flag-clients = Seulement afficher les lignes pour les clients MCP
flag-example = Seulement afficher un fichier de configuration qui explique chaque clé, en anglais
flag-shell = Le shell
flag-man-folder = Le dossier où écrire les pages
flag-manager = Par défaut, celui de ce système
flag-replace = Arrêter d'abord le démon qui tourne
cli-dashboard = Cette adresse connecte un seul navigateur, dans les cinq minutes. Elle donne vos pouvoirs : ne la montrez pas aux agents.
cli-clients = Pour confier Convoi à un agent, prenez la ligne de son client.
cli-man_written = Les pages de manuel sont dans { $path }.
client-claude_code = Claude Code, dans un terminal :
client-claude_desktop = Claude Desktop, dans claude_desktop_config.json :
client-codex = Codex, dans un terminal :
client-codex_config = Ou, si le socket de votre ssh-agent change d'une session à l'autre, dans ~/.codex/config.toml :
client-cursor = Cursor, dans ~/.cursor/mcp.json :
client-vs_code = VS Code, dans un terminal :
verb-run = Exécuter un runbook, et montrer l'avancement de chaque serveur
    .example = convoi run deploy version=1.2.4
flag-run-name = Le nom du runbook
flag-run-params = Ses paramètres
flag-run-alias = Seulement ceux-ci de ses serveurs
verb-runbooks = Lister les runbooks, ou en montrer un
    .example = convoi runbooks show deploy
verb-runbooks-list = Lister les runbooks, avec leurs erreurs
verb-runbooks-show = Montrer le fichier d'un runbook
verb-runbooks-schema = Afficher le schéma JSON des fichiers de runbook, pour un éditeur
flag-runbooks-name = Le nom du runbook
verb-schedules-run = Lancer maintenant une exécution d'une planification, et la suivre
flag-runbook = Exécuter ce runbook, au lieu d'une commande
flag-param = Un paramètre de ce runbook
flag-cp = Copier des fichiers, comme `convoi cp`
flag-sync = Copier ce qui diffère, comme `convoi sync`
flag-schedules-alias = Les serveurs, s'ils ne sont pas donnés avec une commande
flag-schedules-tool = Appeler cet outil de tâche
flag-schedules-arguments = Les arguments de cet outil, en objet JSON
flag-schedules-timeout = Arrêter une exécution après cette durée. Par défaut : 10m pour une commande, rien pour un transfert ; 0 : sans limite
flag-notify-name = La destination, comme dans [notify.NOM]
flag-undo = Pour l'exécution d'un runbook, défaire aussi les étapes commencées
flag-secret-env = Donner à une variable la valeur d'un secret nommé
flag-secret-stdin = Donner un secret nommé en entrée de la commande
flag-fresh-login = Passer par une nouvelle connexion, que les tâches suivantes utilisent aussi
flag-login-shell = Passer par un shell de connexion, avec le profil du compte
flag-until = Répéter la commande jusqu'à son succès, au plus pendant cette durée
flag-until-every = La pause entre deux essais. Défaut : 2s
flag-successes = Combien de fois de suite elle doit réussir. Défaut : 1
flag-revert = Le serveur lance ceci de lui-même, sauf si Convoi peut se reconnecter après le changement
flag-within = Combien de temps il attend après le changement. Défaut : 60s
flag-confirm = Une commande qui doit aussi réussir sur cette connexion
cli-no_runbooks = Il n'y a aucun runbook. Chacun est un fichier YAML dans { $path }, ou sous `[runbooks] paths`.
column-step = ÉTAPE
column-done = FAIT
column-undone = DÉFAIT
column-params = PARAMÈTRES
column-description = DESCRIPTION
verb-daemon-start = Démarrer le démon en arrière-plan, s'il ne tourne pas
flag-final = Arrêter d'abord cette file définitivement, pour que `restore --resume` ne répète rien ailleurs
cli-retired = Cette file ne redémarrera plus. Poursuivez avec `convoi restore --resume`, dans un nouveau dossier de données ou une nouvelle base.
cli-backup_not_final = Ce n'était pas une sauvegarde finale : ce que la file d'origine a fait après cet instant peut s'exécuter de nouveau dès qu'un démon démarre ici. Pour déplacer une file, utilisez `convoi backup --final`.
npm-no_program = Convoi ne peut pas démarrer depuis le paquet { $package } : { $cause }. Installez le fichier .tgz de ce paquet avec celui du lanceur. Il existe des versions pour Linux avec glibc, macOS et Windows, sur x86-64 et ARM.
